"""Custom loss terms, modules and optimizers, from docs/extending.md down to one step."""

import dataclasses
import re
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose, assert_array_equal

from dsmvc_jax import DSMVC
from dsmvc_jax.errors import InputError, TrainingError
from dsmvc_jax.extensions import Extensions, LossTerm
from dsmvc_jax.metrics import accuracy
from dsmvc_jax.model.networks import infer_param_shapes
from dsmvc_jax.model.objective import objective
from dsmvc_jax.recipes import AUTO
from dsmvc_jax.serialization.predictor_state import load_predictor
from dsmvc_jax.training import health, plan
from dsmvc_jax.training.loop import Trainer
from dsmvc_jax.training.step import StepHyperparameters, TrainState, hash_step, train_step
from tests.checkpoints import copy_checkpoints
from tests.model.tiny import NETWORK, WEIGHTS, make_case

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The variables that the page's code defines."""
    variables = {"__name__": __name__, "directory": tmp_path_factory.mktemp("tutorial")}
    with chdir(variables["directory"]):
        for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(code, variables)
    return SimpleNamespace(**variables)


def test_the_tutorial_recovers_the_groups_with_extensions_and_with_a_plain_loop(tutorial):
    assert accuracy(tutorial.groups, tutorial.model.labels_) > 0.98
    assert accuracy(tutorial.groups, np.asarray(tutorial.labels)) > 0.98
    history = tutorial.model.loss_history_
    assert history["spread"].shape == history["kl"].shape
    assert history["spread"].min() > 0
    assert "loss terms, encoder, decoder, optimizer" in tutorial.model.verdict_.method
    assert "encoder" not in tutorial.model.fitted_.trained.params


def test_a_model_loads_with_its_modules(tutorial):
    model, loaded, views = tutorial.model, tutorial.loaded, tutorial.views
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_proba(views), model.predict_proba(views))
    assert_array_equal(loaded.loss_history_["spread"], model.loss_history_["spread"])


class UngatedEncoder(nn.Module):
    """The tutorial's parameter shapes, with another activation."""

    output_size: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.output_size)(nn.relu(nn.Dense(128)(x))[:, :64])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder": None}, r"modules \['encoder', 'decoder'\], but \['decoder'\]"),
        ({"encoder": nn.Dense}, "does not fit the saved parameters"),
        ({"encoder": UngatedEncoder}, "computes other outputs"),
    ],
)
def test_a_model_does_not_load_with_other_modules(changes, message, tutorial):
    extensions = dataclasses.replace(tutorial.extensions, **changes)
    with pytest.raises(InputError, match=message):
        DSMVC.load(tutorial.directory / "extended", extensions=extensions)


def test_a_model_does_not_load_without_its_modules(tutorial):
    for load in (DSMVC.load, load_predictor):
        with pytest.raises(InputError, match=r"holds no code.*extensions="):
            load(tutorial.directory / "extended")


def test_a_checkpoint_resumes_only_with_the_same_extensions(tutorial, tmp_path):
    def fit(extensions, directory=tmp_path / "chunk2"):
        model = DSMVC(4, extensions=extensions, random_state=0, checkpoint_dir=directory)
        return model.fit(tutorial.views)

    with copy_checkpoints(tmp_path, [2]):
        fit(tutorial.extensions, tmp_path / "fit")
    for other in (None, dataclasses.replace(tutorial.extensions, optimizer=optax.adamw(1e-3))):
        with pytest.raises(InputError, match="different extensions"):
            fit(other)
    resumed = fit(tutorial.extensions)
    jax.tree.map(assert_array_equal, resumed.fitted_.trained, tutorial.model.fitted_.trained)


def test_the_hash_depends_on_the_computation_and_not_on_object_identity():
    def compute_hash(scales=(1.0, 2.0), weight=1.0):
        term = LossTerm("size", lambda _, __, x: x.fused @ np.array(scales), weight)
        return hash_step(NETWORK, Extensions([term], optimizer=optax.sgd(0.1)))

    assert compute_hash() == compute_hash()
    assert len({compute_hash(), compute_hash(scales=(1.0, 3.0)), compute_hash(weight=2.0)}) == 3


@pytest.mark.usefixtures("skip_xla_optimizations")
def test_a_step_with_sgd_and_a_custom_term_matches_the_closed_form():
    params, batch, noise = make_case()
    batch.presence[:, -1] = 0
    terms = [
        LossTerm("decay", lambda params, *_: jnp.sum(params["centroids"] ** 2)),
        LossTerm("first_column", lambda _, batch, __: batch.rows[:, 0]),
    ]
    extensions = Extensions(terms, optimizer=optax.sgd(0.1))
    state = TrainState(params, extensions.optimizer.init(params))
    run_step = jax.jit(train_step, static_argnums=(4, 5))

    def train_once(learning_rate):
        hyperparameters = StepHyperparameters(learning_rate, 1.0, WEIGHTS, (3.0, 1.0))
        return run_step(state, batch, noise, hyperparameters, NETWORK, extensions)

    gradients, _ = jax.jit(jax.grad(objective, has_aux=True), static_argnums=1)(
        params, NETWORK, batch, noise, WEIGHTS
    )
    gradients["centroids"] += 3.0 * 2 * params["centroids"]
    trained, values = train_once(learning_rate=0.5)
    expected = jax.tree.map(lambda x, dx: x - 0.1 * np.asarray(dx), params, gradients)
    jax.tree.map(lambda *pair: assert_allclose(*pair, atol=1e-5), trained.params, expected)
    assert_allclose(values["first_column"], batch.rows[:-1, 0].mean(), rtol=1e-5)
    jax.tree.map(assert_array_equal, train_once(learning_rate=0.0)[0].params, params)


def test_an_optimizer_starts_from_its_own_initial_state():
    extensions = Extensions(optimizer=optax.adagrad(0.1, initial_accumulator_value=0.25))
    state = Trainer(10, [2], AUTO, [0], extensions).init_state(2).train.optimizer_state
    assert all(np.all(np.asarray(leaf) == 0.25) for leaf in jax.tree.leaves(state))


@pytest.mark.parametrize("joint", [False, True])
def test_a_joint_only_term_has_no_weight_in_pretraining(joint):
    terms = [LossTerm("always", print, 2), LossTerm("late", print, 3, joint_only=True)]
    rngs = [np.random.default_rng(0)]
    inputs = plan.draw_chunk_inputs(AUTO, rngs, 9, np.ones((1, 1)), joint, loss_terms=terms)
    assert np.ravel(inputs[-1].extension_weights).tolist() == [2, 3 * joint]


def test_a_diverging_custom_term_is_named():
    history = np.ones((1, 2, 8))
    history[0, 1, -1] = np.inf
    with pytest.raises(TrainingError, match="step 2: the spread term"):
        health.check_losses(history, Extensions([LossTerm("spread", print)]).term_names)


def make_normalized(size):
    class Normalized(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.BatchNorm(use_running_average=False)(nn.Dense(size)(x))

    return Normalized()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LossTerm("x", print, np.nan), "finite weight"),
        (lambda: Extensions([print]), "list of LossTerm"),
        (lambda: Extensions([LossTerm("kl", print)]), "distinct"),
        (lambda: Extensions(encoder=nn.Dense(3)), "encoder is an instance of Dense"),
        (lambda: Extensions(optimizer=optax.adam), "GradientTransformation"),
        (lambda: DSMVC(2, extensions={}).fit(np.eye(9)), "extensions is {}"),
        (
            lambda: infer_param_shapes(NETWORK.clone(make_decoder=lambda _: nn.Dense(1))),
            r"decoder of view 0 returned \(1, 1\)",
        ),
        (lambda: infer_param_shapes(NETWORK.clone(make_encoder=make_normalized)), "batch_stats"),
        (
            lambda: hash_step(NETWORK, Extensions([LossTerm("x", lambda _, __, x: x.fused)])),
            "'x' has shape",
        ),
    ],
)
def test_invalid_extensions_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
