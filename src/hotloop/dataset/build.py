"""The second stage: compiles a shard into the cache, and notes what does not build."""

from pathlib import Path

from hotloop.dataset.table import SAMPLES, by_program, load_source, read_rows, write_rows
from hotloop.measure.build import build
from hotloop.support.results import Failure


def build_samples(samples: Path, output: Path, *, jobs: int = 1, timeout: float = 120.0) -> bool:
    """True if any timed out. The output keeps the code, so that it can be built again on another CPU."""
    rows = read_rows(samples, SAMPLES)
    texts = [row[column] for row in rows for column in ("reference", "source") if row[column]]
    results = dict(zip(texts, build(list(map(load_source, texts)), jobs, timeout), strict=True))
    for group in by_program(rows):
        reference = results.get(group[0]["reference"])
        for row in group:
            if isinstance(result := results.get(row["source"]), Failure):
                row.update(status=result.status, reason=result.reason)
            elif result and isinstance(reference, Failure):
                reason = f"the untransformed program does not build: {reference.reason}"
                row.update(status="unverifiable", reason=reason)
    write_rows(rows, SAMPLES, output)
    return any(isinstance(each, Failure) and each.status == "build_timeout" for each in results.values())
