"""The taps that time lines under `-p`. Each statement begins with one, which reads a clock.

A mark is also its statement's gate: it says whether this run may *rest*, in the plain form.
"""

from __future__ import annotations

from time import thread_time_ns
from typing import Any

from nbdebug.arrays import kernels
from nbdebug.recorder.rows import Thread
from nbdebug.sources import frames

NEVER = 1 << 62
LONG_NANOS = 100_000  # a stretch that is worth asking whether the thread was running
_LONGS_TO_FILL: int = 20  # such stretches, in which a few megabytes can be filled
_MOST_SEARCHED: int = 64  # frames


class Sums:
    """Of one node's executions, or one library function's calls."""

    count: int
    nanos: int
    allocated: int
    output_bytes: int

    def __init__(self) -> None:
        self.count = self.nanos = self.allocated = self.output_bytes = 0


class Tally:
    """The sums for one mark as reached by one call path.

    In the tree, a function's tally is under the calling line's, and has its own lines under it.
    A gate inside a line, as in a comprehension, is under the line that is running.
    """

    mark: Any
    parent: Tally | None
    children: dict[Any, Any]
    latest: Tally | None  # of those
    runs: int
    review_at: int  # the run at which `is_resting` is decided again
    is_resting: bool
    nanos: int
    own_nanos: int  # the recorder's part of those
    op_nanos: int  # of the ops that ended in it
    readings: int  # of the clock, by which the marks' own cost is known
    counts: int  # marks that read no clock
    calls: int  # of timed functions
    waiting_nanos: int
    sums: dict[Any, Any]  # of its tapped runs since the last review, by NodeLog or by callee
    notes: Any  # for the hooks

    def __init__(self, mark: Any, parent: Any, review_at: int) -> None:
        self.mark, self.parent, self.children, self.review_at = mark, parent, {}, review_at
        self.runs = self.nanos = self.own_nanos = self.op_nanos = self.readings = self.counts = 0
        self.is_resting, self.notes, self.latest, self.calls = False, None, None, 0
        self.waiting_nanos, self.sums = 0, {}


class Timer:
    """Where one thread has got to."""

    key: int
    thread: Thread
    hooks: Any
    clock: Any  # None for the kernels' own
    long_nanos: int
    due: int  # when the hooks next look at the memory, if this thread is the cell's
    is_main: bool
    idle_nanos: int  # the wall clock less the thread's CPU time, when that was last read
    root: Tally
    frame: Tally  # of the running function
    line: Tally
    callers: list[Any]  # the lines that are waiting for it, up to `depth`
    depth: int
    activated: int  # no frame deeper than this has an activation
    since: int
    spent: int  # the thread's, at that moment
    in_ops: int

    def __init__(self, key: int, thread: Thread, hooks: Any, clock: Any, long_nanos: int) -> None:
        self.key, self.thread, self.hooks, self.clock = key, thread, hooks, clock
        self.long_nanos, self.due, self.is_main = long_nanos, NEVER, False
        self.root = self.frame = self.line = Tally(None, None, NEVER)
        self.callers, self.depth, self.activated = [], 0, 0
        self.restart()

    def restart(self) -> None:
        """Charge nobody for the time since the last reading."""
        self.spent, self.in_ops = self.thread.spent, self.thread.in_ops
        self.note_idle()
        self.since = self.now()

    def note_idle(self) -> None:
        running: int = thread_time_ns()
        self.idle_nanos = kernels.now() - running

    def now(self) -> int:
        if self.clock is None:
            return kernels.now()
        nanos: int = self.clock()
        return nanos

    def switch(self, line: Tally) -> None:
        ended, now = self.line, self.now()
        stretch: int = now - self.since
        ended.nanos += stretch
        ended.readings += 1
        own: int = 0
        if self.spent != self.thread.spent:
            in_ops: int = self.thread.in_ops - self.in_ops
            ended.op_nanos += in_ops
            own = self.thread.spent - self.spent - in_ops
            ended.own_nanos += own
            self.spent, self.in_ops = self.thread.spent, self.thread.in_ops
        self.line, self.since = line, now
        if stretch > self.long_nanos or now > self.due:
            self._look_round(ended, stretch, own)

    def _look_round(self, ended: Tally, stretch: int, own: int) -> None:
        """See whether the line that has just ended was waiting, and what memory it took."""
        if self.clock is None:
            before: int = kernels.now()
            running: int = thread_time_ns()  # a busy system often takes the processor away here
            after: int = kernels.now()
            ended.waiting_nanos += max(min(before - running - self.idle_nanos, stretch - own), 0)
            self.idle_nanos = after - running
            self.thread.spent += after - before
        if self.since > self.due or (self.is_main and stretch > _LONGS_TO_FILL * self.long_nanos):
            self.hooks.look_round(self, ended, stretch < self.long_nanos)

    def push(self, function: Mark) -> None:
        frame = function.under(self.line, self)
        if self.depth == len(self.callers):
            self.callers.append(None)
        self.callers[self.depth] = self.line
        self.depth += 1
        self.frame = frame

    def note_activation(self) -> None:
        self.activated = max(self.activated, self.depth)

    def pop(self) -> None:
        self.depth -= 1
        line: Tally = self.callers[self.depth]
        self.frame = self.root if line.parent is None else line.parent
        self.switch(line)

    def unwind_to(self, function: Mark) -> bool:
        """A coroutine or a generator may have left its frames here without a word."""
        line: Tally
        for depth in range(self.depth - 1, max(self.depth - _MOST_SEARCHED, 0), -1):
            line = self.callers[depth]
            if line.parent is not None and line.parent.mark is function:
                self.depth, self.frame = depth, line.parent
                return True
        return False


class Mark:
    """The taps of a function as a whole, of one of its lines, or of a gate inside a line."""

    info: Any
    flags: Any  # its function's
    function: Mark | None  # for a line
    gate: Any
    latest: Tally | None

    def __init__(self, info: Any, flags: Any, function: Any) -> None:
        self.info, self.flags, self.function = info, flags, function
        self.gate = self.latest = None

    def __reduce__(self) -> Any:
        return self.flags.__reduce__()

    def under(self, parent: Tally, timer: Timer) -> Tally:
        tally: Tally | None = parent.latest
        if tally is None or tally.mark is not self:
            tally = self.latest
            if tally is None or tally.parent is not parent:
                tally = parent.children.get(self)
                if tally is None:
                    tally = timer.hooks.add_tally(self, parent, timer)
                self.latest = tally
            parent.latest = tally
        assert tally is not None
        return tally

    def _line_in(self, timer: Timer) -> Tally:
        tally: Tally | None = self.latest
        if tally is not None and tally.parent is timer.frame:
            return tally
        function = self.function
        assert function is not None
        if timer.frame.mark is not function and not timer.unwind_to(function):
            timer.push(function)
            timer.note_activation()
        return self.under(timer.frame, timer)

    def _resume(self) -> None:
        timer = _timer()
        if timer is not None:
            timer.switch(self._line_in(timer))

    def _enter(self) -> None:
        timer = _timer()
        if timer is not None:
            if not timer.depth:
                timer.hooks.note_start(timer)
            timer.line.calls += 1
            timer.push(self)

    def _leave(self) -> bool:
        timer = _timer()
        if timer is None or not (timer.frame.mark is self or timer.unwind_to(self)):
            return True
        timer.pop()
        if timer.activated <= timer.depth:
            return False
        timer.activated = timer.depth
        return True

    # Every tap takes one argument, since Python has a shortcut for such calls. First a line's.

    def begin(self, _: None, /) -> None:
        timer = _timer()
        if timer is not None:
            timer.switch(self._line_in(timer))
            timer.line.runs += 1

    def begin_resting(self, _: None, /) -> bool:
        timer = _timer()
        if timer is None:
            return False
        tally = self._line_in(timer)
        timer.switch(tally)
        tally.runs += 1
        if tally.runs >= tally.review_at:
            timer.hooks.review(tally, timer)
        return tally.is_resting

    def resume(self, value: Any, /) -> Any:
        self._resume()
        return value

    def come_back(self, value: Any, /) -> Any:
        """After a `yield`."""
        assert self.function is not None
        self.function._enter()
        self._resume()
        return value

    # A gate's.

    def is_resting(self, _: None, /) -> bool:
        timer = _timer()
        if timer is None:
            return False
        timer.line.counts += 1
        tally = self.under(timer.line, timer)
        tally.runs += 1
        if tally.runs >= tally.review_at:
            timer.hooks.review(tally, timer)
        return tally.is_resting

    # A function's.

    def enter(self, value: Any, /) -> Any:
        self._enter()
        return value

    def leave(self, value: Any, /) -> Any:
        self._leave()
        return value

    def leave_activated(self, _: None, /) -> bool:
        """False if the other taps can have kept nothing for this frame. They are slow to ask."""
        return self._leave()


class Passes:
    """A timed loop's flags. One call counts a pass for the loop and for its line."""

    line: Mark
    count: int
    hot: bool
    stopping: bool

    def __init__(self, line: Mark) -> None:
        self.line = line

    def __reduce__(self) -> Any:
        return self.line.__reduce__()

    def is_hot(self, _: None, /) -> bool:
        self.count += 1
        timer = _timer()
        if timer is not None:
            timer.line.counts += 1
            tally = self.line._line_in(timer)
            tally.runs += 1
        return self.hot


# Without these, marks send all code to its tapped form, in which a later recording can see it.
_hooks: Any = None
_latest: Timer | None = None


def set_hooks(hooks: Any) -> None:
    global _hooks, _latest
    _hooks, _latest = hooks, None


def _timer() -> Timer | None:
    global _latest
    timer: Timer | None = _latest
    if timer is None or timer.key != kernels.thread_key():
        if _hooks is None:
            return None
        try:
            timer = _latest = _hooks.timer_for(kernels.thread_key())
        except Exception as error:
            frames.absorb(error)
            return None
    return None if timer is None or timer.thread.is_muted else timer


def note_activation() -> None:
    timer = _timer()
    if timer is not None:
        timer.note_activation()


def swap_timer(timer: Timer | None) -> Timer | None:
    """For a rehearsal. A thread that comes in between fetches its own again."""
    global _latest
    before, _latest = _latest, timer
    return before


def add_work(mark: Mark | None, key: Any, nanos: int, allocated: int, output_bytes: int) -> None:
    """An op or a library's call has ended, on the tapped side of this mark's gate."""
    timer = _timer()
    if timer is None or mark is None:
        return
    tally = timer.line if mark.function is not None else mark.under(timer.line, timer)
    sums: Sums | None = tally.sums.get(key)
    if sums is None:
        sums = tally.sums[key] = Sums()
    sums.count += 1
    sums.nanos += nanos
    sums.allocated += allocated
    sums.output_bytes += output_bytes
