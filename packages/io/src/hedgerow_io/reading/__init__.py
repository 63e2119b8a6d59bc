"""Turns CSV, Parquet and LIBSVM files into what the estimators take.

`training` reads a file to learn from and infers its types; `conforming` reads one whose types a
model or a training file has fixed. Both open it through `folders` and return a `FileData`.

A file is read as its author meant it, or refused with the option that settles the doubt.
"""
