"""Classifies the names of columns, rows and variables."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

STRONG, WEAK = 2, 1  # weights of evidence for an orientation
SAMPLE_SIZE = 300  # names per axis
MAJORITY = 0.7


def _make_matcher(pattern: str) -> Callable[[str], bool]:
    """Build a predicate that matches a name in lower case, without spaces or punctuation."""
    regex = re.compile(pattern)
    # No pattern ends in a digit, as most names in a wide table do, so those are skipped quickly.
    return lambda name: (
        not name[-1:].isdigit() and bool(regex.fullmatch(re.sub(r"[\W_]", "", name.lower())))
    )


is_label_name = _make_matcher(
    r"(true|class|gt)?labels?|class(es)?|targets?|y|gt|gnd|(ground)?truth"
)
is_possible_label_name = _make_matcher(r"cluster|species|celltype|diagnosis|subtype|outcome")
is_grouping_name = _make_matcher(r"(sample)?(group|condition|batch|treatment|type)")
is_remark_name = _make_matcher(r".*(comment|remark)s?|notes?|freetext")
is_item_word = _make_matcher(
    r"(sample|subject|patient|participant|specimen|item|file)(id|names?|no|number)?|name"
)
is_feature_word = _make_matcher(
    r"(pg|majority|t)?(gene|feature|probe|probeset|protein|peptide|transcript|metabolite|compound"
    r"|analyte|marker|peak|otu|asv|taxon|mirna|cpg|variable|locus|(ensembl|entrez|ncbi)(gene)?"
    r"|refseq|uniprot|geneset|pathway|proteingroup|entitystable)s?(id|name|symbol|accession)?s?"
    r"|(hugo|hgnc)?symbol|idref|(compositeelement|hybridization)ref"
)
is_mass_name = _make_matcher(r"(row|average|precursor)?mz(med|min|max)?")
is_coordinate_name = _make_matcher(
    r"(gene|genomic|chrom|tx|row|average)?(chr|chrom|chromosome|seqnames?|start|end|stop|pos"
    r"|coordinate|strand|cytoband|mz|rt|retentiontime)(position|name|bp|med|min|max)?"
)
_is_feature_property = _make_matcher(
    r"(gene|transcript|feature|exon|effective|seq(uence)?|row|base)?"
    r"(position|length|width|(bio)?type|description|annotation|accession|taxonomy|gc(content)?"
    r"|mass|molweight(kda)?|charge|score|coverage|mean|median|average|total|sum|sd|variance"
    r"|pval(ue)?|padj|qvalue|fdr|log2?(fc|foldchange)|intensity|ibaq)(bp)?"
)
_DETECTION_LIMIT = r"(max|plate)?(lod|[lu]?loq)"
is_detection_limit_name = _make_matcher(_DETECTION_LIMIT)
is_statistic_name = _make_matcher(
    rf"(grand)?totals?|sum|mean|median|average|{_DETECTION_LIMIT}|missing(data)?freq\w*"
    r"|normali[sz]ation"
)
# What pandas and R call the row names of a saved frame.
is_index_name = re.compile(r"|Unnamed: [\d.]+|index|\.\.\.1|#|__index_level_0__").fullmatch
is_date_name = re.compile(
    r"(?i:(.*[\W_])?(date|datetime|timestamp|day|dob|visit|collected)([\W_].*\D)?)|.*[a-z]Date"
).fullmatch
# The reads that HTSeq and STAR assigned to no gene, which they list among the genes.
is_read_total_name = re.compile(r"__|N_(unmapped|multimapping|noFeature|ambiguous)").match
# The quantities that pipelines report for each sample.
find_measure_words = re.compile(
    r"(?i)(?<![a-z])(lfq|ibaq|intensity|peptides|coverage|counts?|tpm|[fr]pkm|cpm|beta|detection"
    r"|p[\W_]?val(?:ue)?|signal|(?:un)?methylated|call|area|height|abundances?|ratio)(?![a-z])"
).findall

_ID = re.compile(r"(?i:(.*[\W_])?(ids?|barcodes?)|id[\W_]\D.*)|.*[a-z](ID|Id)")
_SYMBOL = re.compile(r"[A-Z][A-Za-z0-9.-]{1,14}(\|.+)?")
# Positive weights are for items, and negative ones for features.
_AXIS_PATTERNS = {
    STRONG: r"(sample|patient|subject|donor|case|control|ctrl|tumou?r|normal|cell|mouse|item|obs)"
    r"[\W_]?\d.*|(GSM|[SED]R[RSX]|SAM[NED]A?|MB-|ACH-)\d+.*|(TCGA|GTEX|TARGET|C3[LN])[\W_].+"
    r"|.*[ACGT]{14}.*|.+\.(mzml|mzxml|raw|wiff|cdf|bam|cel|fcs)\b.*",
    WEAK: r"(s|pt|id)[\W_]?\d+\w?",
    -STRONG: r"(gene|feature|feat|probe|prot|protein|peak|otu|asv|met|metabolite|cpg|taxon)"
    r"[\W_]?\d.*|(ENS[A-Z]*[GTP]|cg|ILMN_|[NX][MRP]_|rs|MIMAT|HMDB)\d{4}.*|.+_at"
    r"|(\w{3}[-._])?(mir|let)[-._]?\d.*|chr\w+[:_-]\d+.*|(sp|tr)\|.+|.+_(HUMAN|MOUSE|RAT|YEAST)",
    -WEAK: r"(g|f|pc|dim|var)[\W_]?\d+",
}


def is_id_name(name: str) -> bool:
    """Return whether `name` is that of an ID column, of items or of features."""
    lower = name.lower()  # the pattern is slow, and a wide table has many names
    return ("id" in lower or "barcode" in lower) and bool(_ID.fullmatch(name))


def is_item_id_name(name: str) -> bool:
    """Return whether `name` is that of a column that identifies items."""
    return (is_id_name(name) or is_item_word(name)) and not is_feature_word(name)


def is_feature_annotation_name(name: str) -> bool:
    """Return whether `name` is that of a column that identifies or describes features."""
    predicates = (is_feature_word, is_id_name, is_coordinate_name, _is_feature_property)
    return any(predicate(name) for predicate in predicates)


def find_column(column: str | int | None, names: Sequence[str] | None, width: int) -> int | None:
    """Resolve a column option to an index. An integer within `width` is a position."""
    position = str({"first": 0, "last": -1}.get(str(column), column))
    if re.fullmatch(r"-?\d+", position) and -width <= int(position) < width:
        return int(position) % width
    return names.index(column) if names and isinstance(column, str) and column in names else None


def score_axis(names: Sequence[str]) -> int:
    """Return a positive weight for names of items, a negative one for features, else 0."""
    for weight, pattern in _AXIS_PATTERNS.items():
        if _compute_fraction(names, re.compile(pattern, re.IGNORECASE).fullmatch) >= MAJORITY:
            return weight
    return 0


def get_name_pattern(name: str) -> tuple[str, bool]:
    """Return a name's punctuation and whether it has a digit, which a study's samples share."""
    return re.sub(r"[^\W_]", "", name), any(map(str.isdigit, name))


def sample_names(names: Sequence[str]) -> list[str]:
    """Return at most `SAMPLE_SIZE` evenly spaced names."""
    return list(map(str, names[:: len(names) // SAMPLE_SIZE + 1]))


def are_gene_symbols(names: Sequence[str]) -> bool:
    """Return whether the names are short uppercase or numbered words of many stems and lengths."""
    stems = {re.sub(r"\d.*", "", name) for name in names}
    is_varied = len(stems) >= max(5, len(names) / 10) and len(set(map(len, names))) >= 3
    coded = _compute_fraction(names, lambda name: name.isupper() or get_name_pattern(name)[1])
    return is_varied and coded >= 0.4 and _compute_fraction(names, _SYMBOL.fullmatch) >= MAJORITY


def are_serial(names: Sequence[str]) -> bool:
    """Return whether the names are numbered in one pattern, such as P01, P02, ..."""
    if len(names) < 5:
        return False
    (_, has_digit), count = Counter(map(get_name_pattern, names)).most_common(1)[0]
    return has_digit and count >= MAJORITY * len(names) and not are_gene_symbols(names)


def _compute_fraction(names: Sequence[str], predicate: Callable[[str], object]) -> float:
    """Return the fraction of the names that satisfy `predicate`."""
    return sum(bool(predicate(name)) for name in names) / max(len(names), 1)
