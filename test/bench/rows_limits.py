"""Jobs that press on a limit: data far larger than memory, many files, many tasks."""

import shutil

import answers
import bounds
import inputs
import peer_duckdb
import processes
from benchmark import Bench, Row
from checks import Order, digest
from findings import Finding, Timing, within

from common import GB, KB, MB, MIB, BenchError, show_size, show_time

CONTAINER = 256 * MIB
MANY_TASKS = ("-D", "mapreduce.job.maps=2000", "--reducers", "200")
#: The usual soft limit on a process's open files.
DESCRIPTOR_LIMIT = 1024


def sort_large(bench: Bench) -> list[Finding]:
    size = bench.scaled(10 * GB)
    if shutil.disk_usage(bench.scratch).free < 4 * size:
        raise BenchError(f"this needs {show_size(4 * size)} free in {bench.scratch}")
    memory = ("--memory", f"{CONTAINER // MIB}M")
    tenth = inputs.records(bench.scaled(GB))
    small = bench.time(bench.job("sort", tenth, *memory, name="a tenth"), answers.lines_of(tenth), Order.TOTAL)

    # The files outgrow the page cache, so a warm-up would warm nothing.
    source = bench.scratch / "large"
    try:
        inputs.write_synced(source, lambda path: inputs.write_records(size, path))
        lines = digest(source)
        with processes.watch(bench.binary) as peaks:
            large = bench.time(bench.job("sort", source, *memory), lines, Order.TOTAL, once=True)
        reported = bench.ask_json("app", "status", "last")["report"]["peak_memory_bytes"]
        disk = bench.time(bounds.disk(source), None, once=True) if bench.with_peers else None
    finally:
        source.unlink(missing_ok=True)

    return [
        _scaling(large, small, disk),
        Finding(
            f"largest task {peaks.task_memory / MIB:.0f} MiB by VmHWM, {reported / MIB:.0f} MiB by its own report",
            target=f"at most {CONTAINER // MIB} MiB",
            met=max(peaks.task_memory, reported) <= CONTAINER,
        ),
    ]


def _scaling(large: Timing, small: Timing, disk: Timing | None) -> Finding:
    growth = large.seconds / (10 * small.seconds)
    against, ratio, met = str(small), f"{growth:.2f}x the time per GB", growth <= 1.5
    if disk:
        share = disk.seconds / large.seconds
        against, ratio, met = f"{against}, {disk}", f"{ratio}, {share:.0%} of the bound", met or share >= 0.8
    target = "at most 1.5x the time per GB, or 80% of the bound"
    return Finding(show_time(large.seconds), against, ratio, target, met if met or disk else None)


def small_files(bench: Bench) -> list[Finding]:
    count = bench.scaled(10_000)
    folder, whole = inputs.small_files(count, 10 * KB), inputs.text(count * 10 * KB)
    counts = answers.output_of(peer_duckdb.wordcount(whole))
    many = bench.time(bench.job("wordcount", folder), counts, Order.EACH_PART)
    one = bench.time(bench.job("wordcount", whole, name="one file"), counts, Order.EACH_PART)
    return [within(many, [one], 3)]


def many_tasks(bench: Bench) -> list[Finding]:
    tenth, source = inputs.records(bench.scaled(100 * MB)), inputs.records(bench.scaled(GB))
    tenth_lines, lines = answers.lines_of(tenth), answers.lines_of(source)
    many = bench.time(bench.job("sort", source, *MANY_TASKS), lines, Order.TOTAL)
    stage = bench.ask_json("app", "status", "last")["report"]["stages"][-1]
    if stage["maps"] < 1900 or stage["reduces"] != 200:
        raise BenchError(f"the job ran {stage['maps']} maps and {stage['reduces']} reducers")
    few = bench.time(bench.job("sort", source, name="few tasks"), lines, Order.TOTAL)
    fewer_reducers = bench.job("sort", source, "-D", "mapreduce.job.maps=2000", "--reducers", "20", name="2,000 by 20")
    fewer_pairs = bench.time(fewer_reducers, lines, Order.TOTAL)
    less = bench.time(bench.job("sort", tenth, *MANY_TASKS, name="a tenth of the bytes"), tenth_lines, Order.TOTAL)

    # Sampling takes CPU time, so it has runs of its own.
    with processes.watch(bench.binary) as peaks:
        bench.time(bench.job("sort", source, *MANY_TASKS, name="sampled"), lines, Order.TOTAL, once=True)
    with processes.watch(bench.binary) as usual:
        bench.time(bench.job("sort", source, name="sampled, few tasks"), lines, Order.TOTAL, once=True)

    memory = peaks.total_memory / usual.total_memory
    return [
        # If maps times reducers set the time, this would be 10.
        within(many, [fewer_pairs], 2),
        *(
            Finding(show_time(many.seconds), str(other), f"{many.seconds / other.seconds:.2f}x the time")
            for other in (less, few)
        ),
        Finding(
            f"{show_size(peaks.total_memory)} in all processes",
            f"few tasks {show_size(usual.total_memory)}",
            f"{memory:.2f}x the memory",
            "at most 1.5x the memory",
            memory <= 1.5,
        ),
        Finding(
            f"{peaks.descriptors} descriptors in one process",
            f"few tasks {usual.descriptors}",
            target=f"under {DESCRIPTOR_LIMIT}",
            met=peaks.descriptors < DESCRIPTOR_LIMIT,
        ),
    ]


ROWS = [
    Row("sort-large", "Sort, 10 GB in 256 MiB containers", sort_large),
    Row("small-files", "Word count, 10,000 files of 10 KB", small_files),
    Row("many-tasks", "Sort, 1 GB on 2,000 maps by 200 reducers", many_tasks),
]
