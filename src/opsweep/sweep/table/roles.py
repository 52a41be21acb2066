"""What each column of a table of tilings is for, and which rows the table itself marks as failed.

A column describes the shape, is a parameter of the tiling, or is a note. Some notes are checks, such as `accuracy`.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opsweep.config.shapes import shape_among
from opsweep.sweep.table.spelling import numbered_codes
from opsweep.sweep.table.timed import is_any_time
from opsweep.tables.cells import MISSING, NUMBER

Texts = NDArray[np.object_]
Cells = Mapping[str, pa.DictionaryArray]
WRONG, TOO_FAST, INVALID = "wrong", "too fast", "invalid"
# opsweep's own runs say so of a candidate whose result they verified.
CHECKED = "checked"


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(line.strip() for line in words.splitlines()))


# Patterns for cells and names as `_words` spells them. The first that a cell starts with gives its status.
FAILURES = {
    "build failed": r"(build|compil|link)\w* (fail|err)|(fail\w*|error) (to |in )?(build|compil)|编译(失败|错误)",
    "timed out": r"time(d)? ?out|hang|hung|超时",
    "crashed": r"crash|seg ?(fault|v)|sig(segv|abrt|kill)|abort|killed|exception|oom\b|out of (memory|resources)"
    r"|(run ?time|launch|exec\w*) (fail|err)|崩溃",
    TOO_FAST: r"too fast",
    INVALID: r"invalid|skip|unsupported|not (supported|run)|pruned|跳过|不支持",
    WRONG: r"(\w+ ){0,3}fail(s|ed|ure)?\b|(?!pass|ok|success)(\w+ ){0,2}(errors?|mismatch(ed)?|wrong|incorrect)\b"
    r"|(err|bad|ng|nok|ko|dnf|[\xd7✗✘❌])$|not (ok|pass|correct|close|match|equal)"
    r"|\w*(失败|错误|[不未]通过|不一致|不达标)",
}
PASSING = _any_of(
    r"""(\w+ )?(pass(ed)?|ok(ay)?|success(ful)?|succeeded)( .*)?|correct|valid|checked|verified|match(ed)?|good|done
    finished|complete(d)?|[√✓✔✅]|\w*(通过|成功|正确)"""
)
VERDICT = re.compile(r"(pass|ok|mismatch|incorrect)$|(\w+ )?(passed|fail(ed|ure)?|success)\b|\w*(通过|失败|成功)")
TRUTHS = dict.fromkeys(["true", "yes", "y", "t", "p", "是"], 1.0) | dict.fromkeys(["false", "no", "n", "f", "否"], 0.0)
# A check's name has only these words. The first kind that it has says whether a true cell is good or bad. An option
# may also be the harness's, which is then off in every row. A status of 0 is good to a shell and bad as a truth value.
CHECKS = {
    "good": r"pass(ed)?|ok|success|succeeded|correct(ness)?|valid|verified|match(es)?|(all)?close|accura(te|cy)|精度",
    "bad": r"fail(ed|ures?)?|err(ors?|no)?|mismatch(es)?|wrong|invalid(ity)?|nan|crashed|timed|rc|ret|exit|return"
    r"|(exit|return|ret|error|err)code",
    "status": r"status|state|outcome|verdict|disposition|结果|状态",
    "option": r"check|verify|verification|validation|compiled",
}
VAGUE = r"precision|numerics|golden|compare|test"  # by itself, a check only if it holds truth values
FILLERS = r"is|has|was|all|num|n|count|cnt|code|out|msg|message|acc|results?|output|ref|run|build|compile"
CHECK_WORD = re.compile("|".join([*CHECKS.values(), VAGUE, FILLERS]))
ERROR_NAME = re.compile(
    r"(.* )?((max|mean|abs|rel)?(err|error|diff)|mse|rmse|mae|residual|ulps?|cos|cosine|误差)( .*)?"
)
MEASURE_NAME = _any_of(
    r"""(.* )?([kmgt]?flops?|[gt]ops|[gm]b (per )?s|[gm]bps|bandwidth|throughput|util|utili[sz]ation|efficiency)( .*)?
    (.* )?(speedup|std|stdev|stddev|variance|cv|mfu|power|energy|temp|temperature|checksum|timestamp|date)( .*)?
    (total |aic |aiv |aicore )?cycles|(.* )?((mac|vec|cube|scalar|mte\d) ratio|hit rate)|log( file| path)?"""
)
NOTE_NAME = _any_of(
    r"""notes?|comments?|remarks?|reason|message|host|hostname|device id|备注
    (run|rep|repetition|trial|attempt|seed)|(run|rep|repeat|trial|sample) (id|no|idx|index|number)"""
)
# These number the rows, unless nothing else tells tilings apart, or their repeats.
COUNTER_NAME = _any_of(r"((case|row|test) )?(id|idx|index|no)|case|row|#|序号")
REPEAT_NAME = _any_of(r"iter|iteration|round|cycle|repeat|sample")
# A column of numbers is a measurement if they are this distinct, and have this many digits or this many rows.
DISTINCT, MEASURED_DIGITS, MEASURED_ROWS = 0.8, 3, 24
# A column that is named like a check is a setting if, without it, at most this share of the rows would differ.
MAX_SETTINGS, CROSSED = 8, 0.75
ENOUGH = 50


def parameters(cells: Cells, shape: Sequence[str], kept: Sequence[str] = ()) -> list[str]:
    """The columns that are neither the shape nor notes. Those that are `kept` are known to be parameters.

    Names mislead: `power_of_two`, `state` and `repeat` are parameters where they are what tells the rows apart.
    """
    own_shape = shape_among(list(cells), shape)
    texts = {name: own.dictionary.to_pylist() for name, own in cells.items() if name not in (*own_shape, *kept)}
    roles = {name: _role(name, tuple(own[:ENOUGH])) for name, own in texts.items()}
    names = [name for name in cells if name not in own_shape and not roles.get(name)]
    for name in reversed([name for name in names if len(texts.get(name, ())) >= max(DISTINCT * len(cells[name]), 3)]):
        others = [cells[other] for other in names if other != name and len(cells[other].dictionary) > 1]
        if _is_measured(texts[name], len(cells[name]), [*others, *(cells[own] for own in own_shape)], bool(others)):
            names.remove(name)
    for name, role in ((name, role) for name, role in roles.items() if role not in ("", "note")):
        own, rows, others = texts[name], len(cells[name]), [cells[other] for other in (*own_shape, *names)]
        if role == "counter" and all(len(cells[other].dictionary) == 1 for other in names):
            names.append(name)
        elif len(own) <= MAX_SETTINGS and all(re.fullmatch(r"\w+", text) and not failure_in(text) for text in own):
            counts = role in ("counter", "repeat") and {*own} <= {*map(str, range(len(own) + 1))}
            most = CROSSED * rows if role == "check" else rows - 1
            if (
                not counts
                and alike(others, rows).max() + 1 <= most
                and alike([*others, cells[name]], rows).max() == rows - 1
            ):
                names.append(name)
    return names


def alike(columns: Iterable[pa.DictionaryArray], rows: int) -> NDArray[np.intp]:
    """Rows that are equal in these columns get equal numbers, counting up in order of appearance."""
    return numbered_codes((cells.indices.to_numpy() for cells in columns if len(cells.dictionary) > 1), rows)


def marked(notes: Cells, rows: int) -> tuple[Texts, Texts]:
    """Each row's status and reason by the checks among these notes, both empty where none has failed."""
    status, reason = np.full((2, rows), "", object)
    for name, cells in notes.items():
        texts = cells.dictionary.to_pylist()
        if any(statuses := _statuses(name, cells)):
            codes = cells.indices.to_numpy()
            found = np.array(statuses, object)[codes]
            new = (found != "") & np.isin(status, ("", CHECKED))
            status[new] = found[new]
            reason[new] = np.array([f'its "{name}" is "{text}"' for text in texts], object)[codes[new]]
    for name in (name for name in notes if _words(name) in ("reason", "message")):
        given = notes[name].to_numpy(zero_copy_only=False)
        reason = np.where(given != "", given, reason)
    return status, np.where(np.isin(status, ("", CHECKED)), "", reason)


def failure_in(text: str) -> str:
    """The status that a cell such as `FAIL` or `CompilationFailedConfig` stands for, or nothing."""
    return next((status for status, pattern in FAILURES.items() if re.match(pattern, _words(text))), "")


@lru_cache(maxsize=4096)
def _words(text: str) -> str:
    """`maxErr`, `MAX_ERR` and `[max err]` are all `max err`. `0 errors` is `ok`."""
    text = re.sub(r"\x1b\[[\d;]*m", "", unicodedata.normalize("NFKC", text))  # a harness may colour its verdict
    text = re.sub(r"[\0\s_*\-.,:!?/()\[\]]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)).strip().casefold()
    return re.sub(
        r"\b(no|0|without) (err|fail|mismatch)\w*( found)?|\b(err|fail|mismatch)\w*( count)?[ =]0$", "ok", text
    )


def _check_kind(name: str, texts: Sequence[str]) -> str:
    words = _words(name).split()
    if re.fullmatch(VAGUE, _words(name)):
        return "option" if all(text.lower() in (*TRUTHS, "0", "1") for text in texts) else ""
    kinds = (kind for kind, pattern in CHECKS.items() if any(re.fullmatch(pattern, word) for word in words))
    return next(kinds, "result" if "result" in words else "") if all(map(CHECK_WORD.fullmatch, words)) else ""


@lru_cache(maxsize=4096)
def _role(name: str, first: tuple[str, ...]) -> str:
    """What a column seems to be, by its name and its `first` distinct cells. Nothing for a parameter."""
    words = _words(name)
    if NOTE_NAME.fullmatch(words) or re.match(r"\d{4}[-/]\d\d?[-/]\d\d?[ T]\d", first[0]):
        return "note"
    if COUNTER_NAME.fullmatch(words) or REPEAT_NAME.fullmatch(words):
        return "counter" if COUNTER_NAME.fullmatch(words) else "repeat"
    if _check_kind(name, first) or _holds_verdicts(first):
        return "check"
    return "measure" if is_any_time(name) or MEASURE_NAME.fullmatch(words) or ERROR_NAME.fullmatch(words) else ""


def _holds_verdicts(texts: Sequence[str]) -> bool:
    """Whatever its name. Words that may as well be a parameter's value, such as `valid` or `skip`, don't count."""
    return any(VERDICT.match(_words(text)) for text in texts if not NUMBER.fullmatch(text))


def _statuses(name: str, cells: pa.DictionaryArray) -> list[str]:
    """For each distinct cell of a note: what it says of its row."""
    words, texts = _words(name), cells.dictionary.to_pylist()
    kind = _check_kind(name, texts)
    is_error, is_free = not kind and ERROR_NAME.fullmatch(words), NOTE_NAME.fullmatch(words)
    if not (kind or is_error or _holds_verdicts(texts)):
        return []
    failed = _failure_of(words, kind)
    numbers = {text: float(text.rstrip("%")) for text in texts if NUMBER.fullmatch(text.rstrip("%"))}
    said = {text: _words(text) for text in texts if text not in numbers}
    truths = {text: TRUTHS[own] for text, own in said.items() if own in TRUTHS}
    passing = {text for text, own in said.items() if PASSING.fullmatch(own) and not failure_in(text)}
    counts = dict(zip(texts, np.bincount(cells.indices.to_numpy(), minlength=len(texts)).tolist(), strict=True))
    failing = _failing_values(kind or ("option" if truths else ""), numbers | truths, counts, bool(truths))

    def status(text: str) -> str:
        if text in numbers or text in truths:
            return failed if text in failing else ""
        if said[text] in ("nan", "inf", "+inf"):  # beside messages alone, NaN is how pandas spells a blank
            return WRONG if is_error or ((numbers or truths or passing) and not is_free) else ""
        if text in passing or text.casefold() in MISSING:
            return CHECKED if text == CHECKED else ""
        return failure_in(text) or (failed if kind == "bad" or (passing and not is_free) else "")

    return list(map(status, texts))


def _failure_of(name: str, kind: str) -> str:
    """The status of a row that fails the check of this name, if its cell tells no more."""
    if re.search("build|compile", name):
        return "build failed"
    if "valid" in name.split():
        return INVALID
    return "crashed" if kind == "bad" and re.search("code|rc|ret|exit|errno|crash", name) else failure_in(name) or WRONG


def _failing_values(kind: str, values: Mapping[str, float], counts: Mapping[str, int], truths: bool) -> set[str]:
    """The cells of a check that have failed, among those that are numbers or truth values."""
    distinct = set(values.values())
    if kind == "good":  # a truth value, or an accuracy as a share or in per cent
        top = max(distinct, default=0)
        least = top / 2 if 0.99 <= top <= 1 or 99 <= top <= 100 else 0
        return {text for text, value in values.items() if value <= least} if least or top % 1 == 0 else set()
    if not kind or any(value % 1 for value in distinct) or (kind != "bad" and len(counts) == 1) or not values:
        return set()
    fine = values[usual := max(values, key=lambda text: (counts[text], not values[text]))]
    if kind == "bad" or (kind == "status" and 0 in distinct and not distinct <= {0, 1}):
        fine = 0
    elif truths or (kind == "option" and distinct <= {0, 1}):
        fine = 1
    elif 2 * counts[usual] < sum(counts.values()):  # such as a checksum
        return set()
    return {text for text, value in values.items() if value != fine}


def _is_measured(texts: list[str], rows: int, others: Sequence[pa.DictionaryArray], has_tiling: bool) -> bool:
    """Whether a column's `texts`, which seldom recur, are numbers in rows that `others` tell apart or repeat evenly."""
    texts = [text.rstrip("%") for text in texts if text.casefold() not in MISSING]
    if (not has_tiling and "".join(texts).isdecimal()) or not all(map(NUMBER.fullmatch, texts)):
        return False
    repeats = np.bincount(alike(others, rows))
    digits = [len(re.sub(r"[eE].*|\D", "", text).strip("0")) for text in texts if not text.lstrip("-").isdecimal()]
    if len(digits) > len(texts) / 2 and np.median(digits) >= MEASURED_DIGITS:
        return bool(np.median(repeats) == 1 or (has_tiling and repeats.min() == repeats.max()))
    return has_tiling and rows >= MEASURED_ROWS and repeats.max() == 1
