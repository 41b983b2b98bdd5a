"""How often the first cause is the planted one, beside NannyML's drift ranking and pysubgroup on the same rows.

    uv run python benchmarks/diagnosis.py [--real FILE] [--seed N]

Each peer runs in an environment of its own, which uv builds. docs/causes.md says what each tool is told, and what
counts as a hit. The cases that evalcore gets wrong are listed on stderr, and `--only` runs one of them again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import yaml

import evalcore
from diagnosis_cases import BASELINE_DAYS, FAULTS, KINDS, LATER_DAYS, START, categories, make_case, numbers, real

PEERS = {"nannyml": "nannyml==0.13.1,statsmodels,pandas<3", "pysubgroup": "pysubgroup==0.9.0,pyarrow<21"}
SHAPES = {"numbers": numbers, "categories": categories}
OUTPUTS = {"binary": {"score": "score"}, "multiclass": {"scores": {str(at): f"p{at}" for at in range(3)}}}
LATER, END = (START + pd.Timedelta(days=days) for days in (BASELINE_DAYS, BASELINE_DAYS + LATER_DAYS))
LEAST_OVERLAP = 0.5


def start_peer(name):
    environment = ["uv", "run", "--quiet", "--no-project", "--python", "3.11", "--with", PEERS[name]]
    command = [*environment, "python", Path(__file__).with_name("diagnosis_peers.py"), name]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(peer, case):
    print(json.dumps(case), file=peer.stdin, flush=True)


def first_cause(case, later):
    """evalcore's answer, in the form of the peers'. It is told the features' names, but not their types."""
    predictions = {"file": case["path"], "time": "ts", "predicted": "pred", "actual": "label"}
    monitor = {
        "kind": case["kind"],
        "predictions": predictions | OUTPUTS.get(case["kind"], {}),
        "features": list(case["features"]),
        "baseline": {"start": START.date(), "end": LATER.date()},
    }
    config = Path(case["path"]).with_name("evalcore.yaml")
    config.write_text(yaml.safe_dump({"monitors": {"model": monitor}}))
    began = time.process_time()
    causes = evalcore.explain(start=str(LATER.date()), end=str(END.date()), config=config).causes
    answer = {"seconds": time.process_time() - began, "is_quiet": not causes, "columns": [], "said": "no cause"}
    for cause in causes[:1]:
        answer |= {"kind": cause.kind, "columns": [cause.feature], "said": f"{cause.kind}: {cause.summary}"}
        passing = duckdb.from_arrow(pa.table(later.reset_index())).filter(cause.where or "true")
        answer["rows"] = passing.fetchnumpy()["index"]
    return answer


def is_hit(answer, truth, later):
    """A tool is held only to what it can say: the kind, the rows or just a column. None where it can say nothing."""
    if truth.kind is None:
        return answer.get("is_quiet")
    if answer.get("kind", truth.kind) != truth.kind:
        return False
    if truth.query and "rows" in answer:
        planted, found = set(later.query(truth.query).index), set(answer["rows"])
        return len(planted & found) >= LEAST_OVERLAP * len(planted | found)
    return bool(set(answer["columns"]) & set(truth.columns))


def results(options, folder, peers):
    """A record for each case and method."""
    shapes = SHAPES | ({"real": real(options.real, options.zone)} if options.real else {})
    for shape, kind, fault, number in product(shapes, KINDS, FAULTS, range(options.repeats * 2)):
        name = f"{shape}/{kind}/{fault}/{number}"
        is_wanted = (number < options.repeats or fault == "Healthy") and (shape in SHAPES or kind == "binary")
        if not (is_wanted and options.only in name):
            continue
        made = make_case(np.random.default_rng([options.seed, zlib.crc32(name.encode())]), shapes[shape], kind, fault)
        if made is None:
            print(f"{name}: left out, since it does this model no harm", file=sys.stderr)
            continue
        rows, features, truth, harm = made
        case = {"path": str(folder / "rows.parquet"), "kind": kind, "features": features, "start": str(LATER)}
        rows.to_parquet(case["path"])
        for peer in peers:
            ask(peer, case)
        later = rows[rows.ts >= LATER].reset_index(drop=True)
        answers = {"evalcore": first_cause(case, later)}
        if not is_hit(answers["evalcore"], truth, later):
            print(f"{name}: {truth}, error {harm:+.0%}, but {answers['evalcore']['said']}", file=sys.stderr)
        for peer in peers:
            answers |= json.loads(peer.stdout.readline())
        for method, answer in answers.items():
            found = {"method": method, "hit": is_hit(answer, truth, later), "seconds": answer["seconds"]}
            yield {"shape": shape, "kind": kind, "fault": fault} | found


def print_table(found):
    methods = list(found.method.unique())

    def line(label, cell):
        print("|", " | ".join([label, *map(cell, methods)]), "|")

    def hits(label, part):
        judged = {method: part.hit[part.method == method].dropna() for method in methods}
        line(label, lambda method: f"{judged[method].sum()} of {len(judged[method])}" if len(judged[method]) else "")

    line("", str)
    print("|---|" + "--:|" * len(methods))
    faults = found[found.fault != "Healthy"]
    for fault in sorted(set(faults.fault), key=list(FAULTS).index):
        hits(fault, faults[faults.fault == fault])
    hits("**All faults**", faults)
    for column in ("kind", "shape"):
        for value, part in faults.groupby(column, sort=False):
            hits(f"Of those, {value}", part)
    hits("**Healthy, and no cause given**", found[found.fault == "Healthy"])
    line("Median CPU time", lambda method: f"{found.seconds[found.method == method].median():.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", help="a Parquet file with one column of times, a `label` of 0 or 1, and features")
    parser.add_argument("--zone", default="America/New_York", help="of its days")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1, help="cases of each fault, for each shape and kind of model")
    parser.add_argument("--only", default="", help="the cases with this in their name, such as numbers/binary/Slice")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the last case's rows and configuration")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        peers = [stack.enter_context(start_peer(name)) for name in PEERS if not options.no_peers]
        print_table(pd.DataFrame(results(options, folder.absolute(), peers)))


if __name__ == "__main__":
    main()
