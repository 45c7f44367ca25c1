from extractor.verification.subjects import Subject, as_algorithm

__all__ = ["Subject", "as_algorithm"]
