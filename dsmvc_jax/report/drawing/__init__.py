"""A chart as plain data, with two renderers: SVG for the page, and Matplotlib for figures.

The page does not use Matplotlib, whose import and layout would add seconds to every fit.
"""
