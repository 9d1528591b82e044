"""Running frames of tapped code: the scope that each names its ops in, and its loops' passes."""

from __future__ import annotations

from typing import Any, Protocol

from nbdebug.arrays import kernels
from nbdebug.arrays.kernels import Table
from nbdebug.instrument import table
from nbdebug.recorder import rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.rows import LoopLog, NodeLog, Pass, Thread
from nbdebug.run.model import Loop as LoopModel
from nbdebug.sources import lengths

_FEWEST_PRUNED: int = 64
PROBATION = 64  # runs with no tensor, after which code is left untapped
_PROBATION: int = PROBATION


class Callee:
    """What a site calls, or the operator that it applies."""

    op_type: str
    name: str
    is_quiet: bool  # never a node: a function whose own ops are recorded, or plumbing
    is_maker: bool  # a node only when it gives a new tensor, where others are when they take one
    is_operator: bool
    is_lookup: bool
    converts_lists: bool  # so that looking at all of a long one costs no more than the call
    takes_dicts: bool  # whose values may be a table's columns
    skipped: int  # slots before the arguments; 0 for a tensor's method, whose tensor is first
    writes_first: bool
    may_write: bool  # its array arguments are compared before and after
    takes_out: bool  # by position
    is_uninitialized: bool
    is_permanent: bool  # the callable lives for ever, so a site may hold on to it
    resizes: bool  # it may call `resize`, which refuses an array that is weakly referred to
    reads_gradients: bool
    takes_trees: bool  # JAX's nests of arrays, as arguments and as its result
    is_compiled: bool  # by `jax.jit`, so that a look inside needs its very arguments
    donates: bool
    has_own_gradient: bool  # as a custom autograd Function has, whose result is its own op's
    scatters: bool  # as `x.at[i].set` does
    is_solver: bool
    module: Any  # a weak reference, if it is a module of a network or a jitted function
    layer: Any  # such a module's Layer

    def __init__(self, op_type: str, name: str) -> None:
        self.op_type, self.name, self.skipped = op_type, name, 1
        self.is_quiet = self.is_maker = self.is_operator = self.is_lookup = False
        self.converts_lists = self.writes_first = self.may_write = self.takes_out = False
        self.is_uninitialized = self.is_permanent = self.resizes = self.takes_dicts = False
        self.reads_gradients = self.takes_trees = self.is_compiled = False
        self.donates = self.scatters = self.has_own_gradient = self.is_solver = False
        self.module = self.layer = None


class Hooks(Protocol):
    """What the taps leave to `PythonSource`: all that happens only once, or is rare."""

    def __getattr__(self, name: str) -> Any: ...


class Scope:
    """One call path."""

    function: Function
    prefix: str  # "forward/dense_1/"
    stack: Any  # the callers' frames
    parent: Scope | None
    call: Any  # the position at which the parent called it
    layer: Any  # the innermost module of a network that it is in, if any
    # For a library's `forward` and its helpers: the user's call, at which all their ops stand.
    outer_call: Any
    logs: list[NodeLog | None]  # by site: the one used last
    named: list[bool]  # by site: whether its result has been given its target's name

    def __init__(self, function: Function, prefix: str, stack: Any, parent: Any, call: Any) -> None:
        self.function, self.prefix, self.stack = function, prefix, stack
        self.parent, self.call, self.layer, self.outer_call = parent, call, None, None
        self.logs, self.named = [None] * len(function.sites), [False] * len(function.sites)


class Point:
    """Where a frame has got to."""

    function: Function | None  # None if its code is not tapped
    position: Any
    loop: Loop | None
    site: Any  # if it is in the middle of one's op
    is_comprehension: bool
    is_floor: bool  # the recording began here, so tapped code above it is another's
    is_task: bool  # a floor, at which a task began
    is_probing: bool  # it may call the user's function on fake data, to learn a dtype

    def __init__(self, function: Any, position: Any, loop: Any, is_comprehension: bool) -> None:
        self.function, self.position, self.loop = function, position, loop
        self.is_comprehension, self.is_floor = is_comprehension, False
        self.is_task = self.is_probing = False
        self.site = None if function is None else function.site_at.get(position)


class Context:
    """What the taps share during one recording. Each key is a hash of some addresses."""

    core: Core
    hooks: Hooks
    points: Table
    scopes: Table
    callees: Table
    module_keys: list[int]  # of the callees that have a `module`, since those come and go
    prune_modules_at: int
    feeds: Table
    named_kinds: Table
    anchors: Table
    follow: Any  # given a row and its lent results, it follows them into the backward pass
    has_probes: bool
    timing: Any  # of lines, under `-p`
    left_behind: Any  # the ids of the values that earlier cells left
    others: Table  # an argument that is no tensor, and what stands for it

    def __init__(self, core: Core, hooks: Any, left_behind: Any) -> None:
        self.core, self.hooks, self.left_behind = core, hooks, left_behind
        self.points, self.scopes, self.callees, self.feeds = Table(), Table(), Table(), Table()
        self.follow, self.has_probes, self.timing = None, False, None
        self.module_keys, self.prune_modules_at = [], _FEWEST_PRUNED
        self.named_kinds, self.anchors, self.others = Table(), Table(), Table()

    def add_callee(self, key: int, callee: Callee) -> None:
        known: Callee | None
        if callee.module is not None and self.callees.find(key) is None:
            self.module_keys.append(key)
        self.callees.put(key, callee)
        if len(self.module_keys) > self.prune_modules_at:
            keys, self.module_keys = self.module_keys, []
            for key in keys:
                known = self.callees.find(key)
                if known is not None and known.module is not None:
                    if known.module() is None:
                        self.callees.remove(key)
                    else:
                        self.module_keys.append(key)
            self.prune_modules_at = 2 * len(self.module_keys) + _FEWEST_PRUNED

    def activate(self, function: Function, frame: Any) -> Activation | None:
        thread, core = self.core.thread(), self.core
        if core.is_closed or thread.is_muted or (self.has_probes and self._is_probe(frame)):
            return None
        started = core.now()
        act: Activation | None = None
        while self._point(frame).is_comprehension and frame.f_back is not None:
            frame = frame.f_back
            act = function.activations.get(kernels.address(frame))
            if act is not None:
                return act
        # The frames above that have no activation yet get theirs first, outermost first.
        waiting: list[Any] = []
        above = self._tapped_above(frame)
        point: Point | None = None
        while above is not None:
            point = above[0]
            assert point is not None and point.function is not None
            act = point.function.activations.get(kernels.address(above[1]))
            if act is not None:
                break
            waiting.append(above)
            above, point = self._tapped_above(above[1]), None
        for above in reversed(waiting):
            caller: Function = above[0].function
            act, point = self._make(caller, above[1], act, point, thread), above[0]
            if caller.has_finally:  # nothing would remove another's
                caller.activations[act.key] = act
        act = self._make(function, frame, act, point, thread)
        function.activations[act.key] = act
        if self.timing is not None:
            self.timing.note_activation()
        thread.spent += core.now() - started
        return act

    def reattach(self, act: Activation, frame: Any) -> None:
        """A generator or coroutine goes on, perhaps in another step or thread."""
        old: Pass | None
        act.thread = self.core.thread()
        outer, above = act.thread.base or self.core.outside, self._tapped_above(frame)
        if above is not None:
            point: Point = above[0]
            assert point.function is not None
            caller = point.function.find(above[1], 0) if point.function.has_finally else None
            caller = caller or point.function.activations.get(kernels.address(above[1]))
            outer = outer if caller is None else caller.pass_in(point.loop)
        if outer is act.passes[0]:
            return
        act.passes[0] = outer
        for depth in range(1, len(act.passes)):
            old = act.passes[depth]
            if old is None:
                break
            step = old.step if outer is self.core.outside else outer.step
            outer = rows.new_pass(old.log, old.number, old.length, outer, step, outer.keeping)
            act.passes[depth] = outer

    def caller_of(self, frame: Any) -> Any:
        """The activation of the nearest tapped frame above, and its Point; or None."""
        above = self._tapped_above(frame)
        if above is None:
            return None
        point: Point = above[0]
        assert point.function is not None
        act = point.function.find(above[1], 0)
        return None if act is None else (act, point)

    def _is_probe(self, frame: Any) -> bool:
        """Whether Dask has called it outside a task."""
        is_under_dask: bool = False
        above = frame.f_back
        while above is not None:
            point = self._point(above)
            if point.is_task:
                return False
            function = point.function
            if point.is_floor or (
                function is not None and kernels.address(above) in function.activations
            ):
                break
            is_under_dask, above = is_under_dask or point.is_probing, above.f_back
        return is_under_dask

    def _point(self, frame: Any) -> Point:
        key = kernels.mix(kernels.address(frame.f_code), frame.f_lasti)
        point: Point | None = self.points.find(key)
        if point is None:
            point = self.hooks.point_of(frame.f_code, frame.f_lasti)
            self.points.put(key, point)
        assert point is not None
        return point

    def _tapped_above(self, frame: Any) -> Any:
        """The nearest tapped frame above, as a Point and the frame; or None."""
        above, innermost = frame.f_back, None
        while above is not None:
            point = self._point(above)
            if point.is_floor:
                break
            if point.function is not None:
                return (point if innermost is None else self._inside(point, innermost), above)
            innermost = (innermost or point) if point.is_comprehension else None
            above = above.f_back
        return None

    def _inside(self, point: Point, comprehension: Point) -> Point:
        """The function's point, but at the position that its comprehension has got to."""
        key = kernels.mix(kernels.address(point), kernels.address(comprehension))
        inside: Point | None = self.points.find(key)
        if inside is None:
            inside = Point(point.function, comprehension.position, point.loop, False)
            self.points.put(key, inside)
        return inside

    def _make(
        self,
        function: Function,
        frame: Any,
        caller: Activation | None,
        point: Point | None,
        thread: Thread,
    ) -> Activation:
        key: int = kernels.address(function)
        layer = None
        if caller is not None:
            key = kernels.mix(
                kernels.mix(key, kernels.address(caller.scope)), kernels.address(point)
            )
            if point is not None and point.site is not None:
                callee: Callee = caller.slots[point.site.first - 1]
                layer = callee.layer
                key = key if layer is None else kernels.mix(key, kernels.address(layer))
        scope: Scope | None = self.scopes.find(key)
        if scope is None:
            scope = self.hooks.scope_for(function, caller, point, layer)
            self.scopes.put(key, scope)
        assert scope is not None
        act: Activation = Activation.__new__(Activation)
        act.key, act.context, act.core = kernels.address(frame), self, self.core
        act.scope, act.thread, act.slots = scope, thread, function.slots[:]
        act.held = act.early_pass = act.elements = None
        act.passes, act.lengths = [None] * (function.depth + 1), [-1] * (function.depth + 1)
        if caller is None or point is None:
            act.passes[0] = thread.base or self.core.outside
        else:
            act.passes[0] = caller.pass_in(point.loop)
        act.started = act.how = act.held_count = 0
        act.has_lent_parts = False
        return act


class Activation:
    """One running frame. Its operands wait in fixed slots, so nothing can interleave them."""

    key: int  # the frame's address: holding the frame would hold its variables
    context: Context
    core: Core
    scope: Scope
    thread: Thread
    slots: list[Any]
    held: list[Any] | None  # by slot: what is kept alive until its op returns
    held_count: int
    passes: list[Any]  # the caller's, then one for each depth of this function's loops
    lengths: list[int]
    early_pass: Pass | None
    elements: list[Any] | None  # those that a `for` has taken for the pass that is about to begin
    started: int  # when the latest op began, by a clock that stands still during ops
    how: int  # its outputs came about
    has_lent_parts: bool  # among them

    def pass_in(self, loop: Loop | None) -> Pass:
        if self.scope.outer_call is not None:  # a loop over layers is no loop of the user's
            loop = None
        where: Pass | None = self.passes[0 if loop is None else loop.depth]
        if loop is not None and (where is None or where.log is not loop.log):
            return loop.wake(self)
        assert where is not None
        return where

    def begin_op(self) -> None:
        if self.core.storage.dead.has_any():
            self.core.sweep()
        self.started = self.core.now() - self.thread.spent

    def discount(self, started: int, spent: int, began: int) -> None:
        """A tap began at `started`, when the thread's `spent` and this `started` were as given."""
        if self.core.clock is None:
            now: int = kernels.now()
            self.thread.spent = spent + now - started
            if self.started != began:  # it has begun the op
                self.started = now - self.thread.spent

    def hold(self, slot: int, value: Any) -> None:
        if self.held is None:
            self.held, self.held_count = [None] * len(self.slots), 0
        if value is not None or self.held[slot] is not None:
            self.held_count += (value is not None) - (self.held[slot] is not None)
            self.held[slot] = value

    def let_go(self, first: int, last: int) -> None:
        """Of what is held in some slots. Nothing is, in any, if `held_count` is 0."""
        if self.held is None:
            self.held_count = 0
            return
        for slot in range(first, last):
            if self.held[slot] is not None:
                self.held[slot] = None
                self.held_count -= 1


def _nobody() -> Activation:
    act = Activation()
    act.key = 0
    return act


class Function:
    """The taps of a function as a whole. One with no tensors in it never gets an activation."""

    info: Any
    flags: Any
    slots: list[Any]  # with its literals and operators filled in
    sites: list[Any]
    site_at: dict[Any, Any]  # by position
    loops: list[Loop]
    depth: int
    has_finally: bool
    activations: dict[int, Activation]
    latest: Activation
    nobody: Activation

    def __init__(self, info: table.Function, flags: Any) -> None:
        self.info, self.flags, self.depth, self.activations = (
            info,
            flags,
            info.depth,
            flags.activations,
        )
        self.slots = [info.literals.get(slot, rows.UNKNOWN) for slot in range(info.slot_count)]
        self.sites, self.site_at, self.loops = [], {}, []
        self.has_finally = info.kind not in ("lambda", "genexpr")
        self.latest = self.nobody = _nobody()

    def __reduce__(self) -> Any:
        return self.flags.__reduce__()

    def find(self, frame: Any, frames_up: int) -> Activation | None:
        for _ in range(frames_up):
            frame = frame.f_back
        act: Activation | None = self.latest
        if self.latest.key != kernels.address(frame):
            act = self.activations.get(kernels.address(frame))
            if act is None and _context is not None:
                act = _context.activate(self, frame)
            if act is not None:
                self.latest = act
        return act

    def forget_frames(self) -> None:
        self.activations.clear()
        self.latest = self.nobody

    def enter(self, /) -> None:
        # A lambda has no `finally`, so an earlier frame at this address may have left its state.
        self._pop(kernels.frame_key())

    def leave_with(self, value: Any, /) -> Any:
        self._pop(kernels.frame_key())
        return value

    def leave(self, /) -> None:
        self._pop(kernels.frame_key())

    def _pop(self, key: int) -> None:
        self.latest = self.nobody
        self.activations.pop(key, None)

    def resumed(self, value: Any, /) -> Any:
        act: Activation | None = self.activations.get(kernels.frame_key())
        try:
            if act is not None:
                act.context.reattach(act, kernels.frame())
        except Exception as error:
            absorb(error)
        return value

    def with_ended(self, /) -> None:
        """The block may have swallowed an op's exception, and so left its operands held."""
        act: Activation | None = self.activations.get(kernels.frame_key())
        if act is not None:
            act.held = None


class Loop:
    """Tapped code adds to `flags.count` on every pass, and calls `advance` while `flags.hot`.

    A loop in which nothing is recorded goes cold. If an op then turns up in it, the count says
    which pass that is.
    """

    info: Any
    flags: Any
    function: Function
    parent: Loop | None
    depth: int
    log: LoopLog | None
    length: int
    is_hot: bool
    idle_passes: int
    latest_id: int

    def __init__(self, info: table.Loop, flags: Any, function: Function, parent: Any) -> None:
        self.info, self.flags, self.function, self.parent = info, flags, function, parent
        self.depth, self.log = info.depth, None
        self.reset()

    def __reduce__(self) -> Any:
        return self.flags.__reduce__()

    def reset(self) -> None:
        if self.log is not None:
            self.log.passes = max(self.log.passes, self.flags.count + 1)
        self.log, self.length, self.latest_id = None, -1, -1
        self.flags.count, self.flags.stopping = -1, False
        self.heat()

    def heat(self) -> None:
        self.is_hot = self.flags.hot = True
        self.idle_passes = 0

    def begin(self, iterable: Any, /) -> Any:
        self.flags.count, self.length = -1, -1
        try:
            act = self.function.find(kernels.frame(), 0) if self.is_hot else None
            if act is not None:
                act.lengths[self.depth] = self.length = lengths.length_of(iterable)
                act.passes[self.depth] = None
        except Exception as error:
            absorb(error)
        return iterable

    def advance(self, /) -> None:
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), 0)
            if act is not None:
                self._advance(act)
            elif _context is not None:
                _context.hooks.repeat_stop()
        except Exception as error:
            absorb(error)

    def _advance(self, act: Activation) -> None:
        core = act.core
        if act.scope.outer_call is not None:
            act.elements = None
            return
        previous: Pass | None = act.passes[self.depth]
        if previous is not None and act.early_pass is previous:
            act.early_pass = None
        else:
            self._begin_pass(act, 0 if previous is None else previous.number + 1)
        if act.elements is not None:
            taken, act.elements = act.elements, None
            for site, array, key, element in taken:
                site.record_element(act, array, key, element)
        if core.latest_id != self.latest_id:
            self.latest_id, self.idle_passes = core.latest_id, 0
        elif not core.counts_steps:
            self.idle_passes += 1
            if self.idle_passes == _PROBATION and not act.context.hooks.taps_all:
                self._cool()
        if core.is_halting:
            act.context.hooks.pause()

    def _cool(self) -> None:
        act: Activation
        self.is_hot = self.flags.hot = False
        for act in list(self.function.activations.values()):
            if act.passes[self.depth] is not None and act.passes[self.depth].log is self.log:
                act.passes[self.depth] = None

    def wake(self, act: Activation) -> Pass:
        """Begin the pass that an op has turned up in, and those of the loops around it."""
        count: int = self.flags.count
        if not self.is_hot:
            self.heat()
            act.lengths[self.depth] = self.length
        where = self._begin_pass(act, max(count, 0))
        if count < 0:  # a `while` test, which belongs to the pass that it lets begin
            act.early_pass = where
        return where

    def _begin_pass(self, act: Activation, number: int) -> Pass:
        core, outer = act.core, act.pass_in(self.parent)
        if self.log is None:
            self.log = core.retention.add_loop(LoopModel(self.info.header, self.info.span))
        where = core.begin_pass(self.log, number, act.lengths[self.depth], outer)
        act.passes[self.depth] = where
        if core.counts_steps and outer is core.outside and act.context.hooks.stops_after(where):
            self.flags.stopping = True
        return where


_context: Context | None = None  # without one, taps only pass values through


def set_context(context: Context | None) -> None:
    global _context
    _context = context


def context() -> Context | None:
    return _context


def absorb(error: Exception) -> None:
    """A fault in a tap ends the recording, never the program."""
    if _context is not None and not isinstance(error, RecursionError):
        _context.hooks.absorb(error)
