"""The whole notebook at a glance: the history's cells, and the arrays that are alive."""

from __future__ import annotations

from dataclasses import dataclass

from nbdebug.analysis.findings import Finding, serious
from nbdebug.display import formatting
from nbdebug.display.views.earlier import cell_label, is_earlier
from nbdebug.display.views.excerpt import as_typed
from nbdebug.history.cells import Cell
from nbdebug.history.history import History
from nbdebug.history.inventory import LiveArray
from nbdebug.run.model import Health
from nbdebug.run.run import Run

MOST_ROWS = 20


@dataclass(frozen=True, slots=True)
class Entry:
    key: str | int | None  # a cell's scope or an array's place in its list; None if nothing opens
    texts: tuple[str, ...]
    tone: str


@dataclass(frozen=True, slots=True)
class Section:
    summary: str
    headings: tuple[str, ...]
    figures: tuple[int, ...]  # the columns that are set to the right
    entries: list[Entry]
    omitted: str

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [self.headings, *(entry.texts for entry in self.entries)]


def cells_section(history: History) -> Section:
    cells = list(history.cells.values())
    # Those that made a fault or a warning come before the latest.
    chosen = sorted(cells, key=lambda cell: (not _own(cell), -cell.number))[:MOST_ROWS]
    used, budget = map(formatting.byte_size, (history.nbytes, history.budget))
    summary = f"{formatting.plural(len(cells), 'recorded cell')}, in {used} of the {budget} budget."
    more = formatting.plural(len(cells) - len(chosen), "more cell")
    return Section(
        summary if cells else "The history has no cell. `%graphrun on` records them all.",
        ("Cell", "First line", "Findings", "Time", "Peak memory", "Values"),
        (3, 4),
        [_cell_entry(cell) for cell in cells if cell in chosen],
        f"And {more}: `%tfdbg cell N` goes to any." if len(cells) > len(chosen) else "",
    )


def arrays_section(arrays: list[LiveArray]) -> Section:
    bad = sum(bool(each.health and each.health.bad) for each in arrays)
    unread = sum(bool(each.unread) for each in arrays)
    facts = [
        formatting.plural(len(arrays), "live array"),
        f"{bad:,} with a NaN or inf" if bad else "",
        f"{unread:,} not read" if unread else "",
    ]
    return Section(
        f"{', '.join(filter(None, facts))}.",
        ("Array", "Shape", "Health", "Dtype", "Size", "Left by"),
        (4,),
        [_array_entry(at, array) for at, array in enumerate(arrays[:MOST_ROWS])],
        f"And {formatting.plural(len(arrays) - MOST_ROWS, 'more array')}."
        if arrays[MOST_ROWS:]
        else "",
    )


def _own(cell: Cell) -> list[Finding]:
    return [finding for finding in serious(cell.findings) if not finding.evidence.get("inherited")]


def _cell_entry(cell: Cell) -> Entry:
    run, own, tone = cell.run, _own(cell), ""
    if own:
        title = formatting.one_line(own[0].title.replace("`", "") or own[0].kind, 40)
        found, tone = title + (f", and {len(own) - 1} more" if own[1:] else ""), own[0].severity
    elif run.failure:
        found, tone = run.failure.type_name, "warning"
    elif inherited := serious(cell.findings):
        kind = "NaN" if inherited[0].kind == "nan" else inherited[0].kind
        found = f"{kind} from {cell_label(inherited[0].evidence['node'])}"
    elif run.mode != "debug" or run.unchecked:
        found = "not all checked" if run.mode == "debug" else "not checked"
    else:
        found = ""
    texts = (
        str(cell.number),
        formatting.one_line(_first_line(run), 32),
        found,
        formatting.duration(run.wall_nanos),
        formatting.byte_size(run.peak.nbytes),
        "let go" if not cell.is_whole else "kept" if run.mode == "debug" else "none",
    )
    return Entry(cell.scope, texts, tone)


def _first_line(run: Run) -> str:
    """The first that is more than a comment or an import."""
    files = (
        node.stack[0].file for node in run.nodes.values() if node.stack and not is_earlier(node)
    )
    source = run.sources.get(next(files, ""))
    lines = [line.strip() for line in source.lines] if source else []
    code = (line for line in lines if line and not line.startswith(("#", "import ", "from ")))
    return as_typed(next(code, ""))


def _array_entry(at: int, array: LiveArray) -> Entry:
    layout, health = array.layout, array.health
    is_float = layout.dtype.startswith(("float", "complex"))
    found = health or Health()
    # Whether a table's gaps are more than missing data is for `why` to say.
    gaps = found.nan * layout.is_labelled
    state = formatting.gap_counts(found.nan - gaps, found.inf, gaps) or "finite" * is_float
    if found.bad and not layout.container and found.first_nan is found.first_inf is None:
        state = formatting.bad_kinds(found)  # it was checked on a device, which gives no counts
    cell = "" if array.cell is None else f"Cell {array.cell}"
    texts = (
        formatting.one_line(array.path, 32),
        formatting.shape(layout.shape),
        f"not read: {array.unread}" if array.unread else state,
        formatting.shorten(formatting.kind(layout), 20 if layout.container else 16),
        formatting.byte_size(layout.nbytes),
        f"{cell}, changed since" if array.is_changed else cell,
    )
    tone = "nan" if found.nan > gaps else "inf" if found.inf else ""
    return Entry(None if array.unread else at, texts, tone)
