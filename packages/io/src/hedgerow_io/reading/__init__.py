"""Turns CSV, Parquet, Feather, JSON and LIBSVM files into what the estimators take.

`formats` reads one file, and `whole` joins several. `parquet` can also read its files in batches.
A `Conversion` makes a `FileData` of the table or the batch: `training` infers the columns' types,
and `conforming` takes those that a model or a training file has fixed.

A file is read as its author meant it, or refused with the option that settles the doubt.
"""
