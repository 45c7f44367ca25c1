"""Checking that programs and circuits compute one multilinear polynomial."""

from extractor.verification.checks import (
    check_multilinear,
    check_semantics,
    verify,
    verify_circuit,
    verify_program,
)
from extractor.verification.report import Refuted, Undecided, Unverified, Verification, Witness
from extractor.verification.subjects import Free, Subject, as_algorithm
from extractor.verification.verdicts import Claim

__all__ = [
    "Claim",
    "Free",
    "Refuted",
    "Subject",
    "Undecided",
    "Unverified",
    "Verification",
    "Witness",
    "as_algorithm",
    "check_multilinear",
    "check_semantics",
    "verify",
    "verify_circuit",
    "verify_program",
]
