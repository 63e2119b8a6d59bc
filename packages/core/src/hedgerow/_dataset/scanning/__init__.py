"""`Dataset.scan`: from a source of batches to bins, with one batch of values in memory at a time.

The first pass gathers the labels, kinds and categories, and spills the values by column. The cuts
come from the spill, a few sorted columns at a time. The second pass bins each batch.
"""
