"""The leaf kernels in C. kernels.py has the same functions in Python, and says what they do."""

cimport cython
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsDouble
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.tuple cimport PyTuple_GetItem
from libc.stdlib cimport calloc, free
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcmp, memcpy, memset

from nbdebug.arrays cimport natures

import sys

import numpy as np

from nbdebug.arrays import loans
from nbdebug.run import health, summary
from nbdebug.run.model import Health


cdef extern from "kernels.h":
    ctypedef struct Dtype:
        char byte_order
        int number

    ctypedef struct Array:
        char *data
        int rank
        Py_ssize_t *shape
        Py_ssize_t *strides
        PyObject *base
        Dtype *dtype
        int flags

    ctypedef struct Slice:
        PyObject *bounds[3]

    ctypedef struct Tally:
        double scale, squares, low, high
        long long nan, pos_inf, neg_inf

    ctypedef void (*Loop)(const char *, Py_ssize_t, Py_ssize_t, Tally *) noexcept

    const Loop *EXTENTS
    const int *ITEM_SIZES
    Loop squares_float, squares_double, nonzero_float, nonzero_double
    Loop census_float, census_widened, census_double
    long long nanoseconds()
    void visit(const Array *, Py_ssize_t, int, Loop, Tally *)
    void find_first(const Array *, int, int, Py_ssize_t *)
    void *Py_TYPE(object)
    Py_ssize_t Py_SIZE(object)
    long PyLong_AsLongAndOverflow(PyObject *, int *)
    unsigned long PyThread_get_thread_ident()
    object PyWeakref_NewRef(object, object)
    Py_ssize_t PyByteArray_Size(object)
    int PyByteArray_Resize(object, Py_ssize_t) except -1
    char *PyByteArray_AsString(object)

cdef extern from "survey.h":
    ctypedef void *Pass

    ctypedef struct Survey:
        Tally tally
        Pass run_pass "pass"
        long long negative, positive
        double start, bins_a_unit, mean
        long long bins[32]
        int bin_count, item_size

    const Pass *COUNTING
    const Pass *BINNING
    Loop survey_run
    void flush(Survey *)

cdef enum:
    BOOL = 0
    FLOAT32 = 11
    FLOAT64 = 12
    COMPLEX64 = 14
    TYPE_COUNT = 16
    C_CONTIGUOUS = 1
    ALIGNED = 0x100
    WRITEABLE = 0x400
    MOST_BORROWED_BYTES = 8192
    MOST_PACKED_BYTES = 8192
    MOST_ITEMS = 32
    MOST_KNOWN_ITEMS = 4
    KNOWN_INDICES = 512
    NO_BOUND = -(1 << 30)
    NO_SLICE = NO_BOUND - 1

cdef struct KnownIndex:
    long long key
    PyObject *index
    Py_ssize_t size
    Py_ssize_t numbers[MOST_KNOWN_ITEMS * 3]

ctypedef unsigned int (*Version)() noexcept
ctypedef object (*NewArray)(object, object, int, Py_ssize_t *, void *, void *, int, void *)

cdef NewArray new_array = NULL
cdef object ndarray = np.ndarray, CLEAN = health.CLEAN, new_tuple = tuple.__new__
cdef void *scalar_types[TYPE_COUNT]
cdef bint is_trusted = False  # NumPy's objects are laid out as kernels.h says
cdef bint knows_slices = False  # and so are those
cdef KnownIndex known_indices[KNOWN_INDICES]


cdef class Measures:
    pass


@cython.no_gc
cdef class Table:
    """Open addressing. It is at most a quarter full, so that a search seldom takes two steps."""

    def __cinit__(self):
        self.allocate(64)

    def __dealloc__(self):
        for at in range(self.mask + 1 if self.pairs else 0):
            Py_XDECREF(<PyObject *>self.pairs[at].item)
        free(self.pairs)

    def __len__(self):
        return self.size

    def get(self, long long key):
        return self.find(key)

    def values(self):
        return [<object>self.pairs[at].item for at in range(self.mask + 1) if self.pairs[at].item]

    cdef allocate(self, Py_ssize_t capacity):
        cdef Pair *pairs = <Pair *>calloc(capacity, sizeof(Pair))
        cdef Py_ssize_t old_capacity = self.mask + 1 if self.pairs else 0
        if not pairs:
            raise MemoryError
        pairs, self.pairs, self.mask = self.pairs, pairs, capacity - 1
        for old in range(old_capacity):
            if pairs[old].item:
                self.pairs[self.place(pairs[old].key)] = pairs[old]
        free(pairs)

    cdef Py_ssize_t place(self, long long key) noexcept:
        cdef Py_ssize_t at = spread(key) & self.mask
        while self.pairs[at].item and self.pairs[at].key != key:
            at = (at + 1) & self.mask
        return at

    cdef Py_ssize_t count(self) noexcept:
        return self.size

    cdef find(self, long long key):
        cdef void *item = self.pairs[self.place(key)].item
        return <object>item if item else None

    cdef put(self, long long key, item):
        if 4 * self.size > self.mask:
            self.allocate(2 * self.mask + 2)
        cdef Py_ssize_t at = self.place(key)
        cdef void *old = self.pairs[at].item
        Py_XINCREF(<PyObject *>item)
        self.pairs[at] = Pair(key, <void *>item)
        self.size += old == NULL
        Py_XDECREF(<PyObject *>old)

    cdef remove(self, long long key):
        cdef Py_ssize_t gap = self.place(key), at = gap
        cdef void *old = self.pairs[gap].item
        while old:  # move up those that were pushed past the gap
            at = (at + 1) & self.mask
            if not self.pairs[at].item:
                self.pairs[gap].item = NULL
                self.size -= 1
                Py_XDECREF(<PyObject *>old)
                break
            if (at - spread(self.pairs[at].key)) & self.mask >= (at - gap) & self.mask:
                self.pairs[gap], gap = self.pairs[at], at


cdef inline Py_ssize_t spread(long long key) noexcept:
    return <Py_ssize_t>(<unsigned long long>key * 0x9E3779B97F4A7C15ULL >> 33)


@cython.no_gc
cdef class Deaths:
    cdef bint has_any(self) noexcept:
        return self.latest is not None

    cdef Watch pop(self):
        cdef Watch latest = self.latest
        self.latest, latest.earlier = latest.earlier, None
        return latest


@cython.no_gc
cdef class Watch:
    """It is its own weak reference's callback, and runs no Python code."""

    def __call__(self, reference):
        self.target, self.reference = NULL, None
        self.earlier, self.deaths.latest = self.deaths.latest, self

    def get(self):
        return None if self.reference is None else self.reference()

    cdef end(self):
        self.target, self.reference, self.entry = NULL, None, None

    cdef bint is_of(self, value) noexcept:
        return self.target == <void *>value


cdef Watch watch(array, entry, Deaths deaths):
    cdef Watch made = Watch.__new__(Watch)
    made.target, made.entry, made.deaths = <void *>array, entry, deaths
    made.reference = PyWeakref_NewRef(array, made)
    return made


cdef inline int scalar_number(void *kind) noexcept:
    cdef int number
    if kind == scalar_types[FLOAT64]:
        return FLOAT64
    for number in range(TYPE_COUNT):
        if kind == scalar_types[number]:
            return number
    return -1


cpdef int nature(value) noexcept:
    cdef void *kind = Py_TYPE(value)
    cdef int number
    if kind == <void *>ndarray:
        return natures.ARRAY
    if kind == <void *>int or kind == <void *>bool or value is None:
        return natures.PLAIN
    if kind == <void *>float:
        return natures.FLOAT
    if kind == <void *>tuple or kind == <void *>list:
        return natures.SEQUENCE
    number = scalar_number(kind)
    if number >= 0:
        return natures.TRUTH if number == BOOL else natures.SCALAR
    if kind == <void *>slice:
        return natures.SLICE
    return natures.TEXT if kind == <void *>str else natures.CONTAINER if kind == <void *>dict else natures.UNSEEN


cdef inline bint is_native(Array *array) noexcept:
    cdef int number = array.dtype.number
    if not 0 <= number < TYPE_COUNT or not ITEM_SIZES[number] or not array.flags & ALIGNED:
        return False
    return array.dtype.byte_order == c"=" or array.dtype.byte_order == c"|"


cpdef long long layout_key(value) noexcept:
    cdef void *kind = Py_TYPE(value)
    cdef Array *array = <Array *><void *>value
    cdef long long key
    cdef Py_ssize_t nbytes
    cdef int axis, number
    cdef bint repeats = False
    if not is_trusted:
        return 0
    if kind != <void *>ndarray:
        if scalar_number(kind) >= 0 or kind == <void *>float or kind == <void *>int:
            return <Py_ssize_t>kind
        return <Py_ssize_t>kind if kind == <void *>bool else 0
    if not is_native(array):
        return 0
    number = array.dtype.number
    key, nbytes = mix(number, array.rank), ITEM_SIZES[number]
    for axis in range(array.rank):
        repeats |= array.strides[axis] == 0 and array.shape[axis] > 1
        key, nbytes = mix(key, array.shape[axis]), nbytes * array.shape[axis]
    if (repeats and nbytes) or (nbytes > MOST_BORROWED_BYTES and not is_owner(last_base(array))):
        return 0
    return key | 1


cpdef long long dtype_key(value) noexcept:
    cdef Array *array = <Array *><void *>value
    if Py_TYPE(value) != <void *>ndarray:
        return <Py_ssize_t>Py_TYPE(value)
    return mix(array.dtype.number, array.rank > 0)


cdef inline Array *last_base(Array *array) noexcept:
    while array.base != NULL and Py_TYPE(<object>array.base) == <void *>ndarray:
        array = <Array *>array.base
    return array


cdef object Loan = loans.Loan


cdef inline bint is_owner(Array *array) noexcept:
    return array.base == NULL or Py_TYPE(<object>array.base) == <void *>Loan


cpdef owner_of(array):
    cdef Array *owner = last_base(<Array *><void *>array)
    return <object><void *>owner if is_owner(owner) else None


cpdef borrowed(loan, shape, dtype):
    cdef Py_ssize_t lengths[64]
    cdef size_t start = loan.address
    cdef int rank = len(shape)
    if new_array == NULL or not start or rank > 64:
        return loan.array(shape, dtype)
    for axis in range(rank):
        lengths[axis] = <object>PyTuple_GetItem(shape, axis)
    Py_XINCREF(<PyObject *>dtype)  # NumPy takes this reference
    array = new_array(ndarray, dtype, rank, lengths, NULL, <void *>start, WRITEABLE, NULL)
    Py_XINCREF(<PyObject *>loan)
    (<Array *><void *>array).base = <PyObject *>loan
    return array


cpdef size_t data_address(array) noexcept:
    return <size_t>(<Array *><void *>array).data


cpdef measure(value, Measures into):
    cdef void *kind = Py_TYPE(value)
    cdef Array scalar
    cdef double number
    if kind == <void *>ndarray:
        return measure_array(value, <Array *><void *>value, (<Array *><void *>value).dtype.number, into)
    if kind == <void *>int or kind == <void *>bool:
        into.norm = -1
        into.low = into.high = PyLong_AsDouble(value)
        return CLEAN
    if kind == scalar_types[FLOAT64] or kind == <void *>float:
        number = PyFloat_AsDouble(value)
        if fabs(number) < INFINITY:
            into.norm = fabs(number)
            into.low = into.high = number
            return CLEAN
    elif kind == scalar_types[BOOL]:
        into.norm, into.low, into.high = -1, 0, 1
        return CLEAN
    # A scalar's value follows its header, and a Python float is laid out as np.float64 is.
    scalar.rank, scalar.data = 0, <char *><void *>value + sizeof(PyObject)
    return measure_array(value, &scalar, FLOAT64 if kind == <void *>float else scalar_number(kind), into)


cdef measure_array(value, Array *array, int number, Measures into):
    cdef Tally tally = Tally(1, 0, INFINITY, -INFINITY, 0, 0, 0)
    cdef int size = ITEM_SIZES[number], parts = 2 if number >= COMPLEX64 else 1
    cdef bint is_double = size == 8 * parts
    if number < FLOAT32:
        if number != BOOL:
            visit(array, size, 1, EXTENTS[number], &tally)
        is_known = tally.low <= tally.high
        into.norm, into.low, into.high = -1, tally.low if is_known else 0, tally.high if is_known else 1
        return CLEAN
    visit(array, size, parts, squares_double if is_double else squares_float, &tally)
    if tally.squares == 0:
        tally.high = 0
        visit(array, size, parts, nonzero_double if is_double else nonzero_float, &tally)
    if tally.high and not (1e-280 if is_double else 1e-25) < tally.squares < INFINITY:
        # There is a bad element, or the squares overflow or underflow.
        tally = Tally(1, 0, 0, 0, 0, 0, 0)
        visit(array, size, parts, census_double if is_double else census_float, &tally)
        if not is_double and (tally.high > 1e15 or 0 < tally.high < 1e-10):
            tally = Tally(1, 0, 0, 0, 0, 0, 0)
            visit(array, size, parts, census_widened, &tally)
        elif tally.high > 1e140 or 0 < tally.high < 1e-140:
            tally = Tally(1e-170 if tally.high > 1 else 1e170, 0, 0, 0, 0, 0, 0)
            visit(array, size, parts, census_double, &tally)
    into.norm = into.high = sqrt(tally.squares) / tally.scale
    into.low = -into.norm
    if not (tally.nan or tally.pos_inf or tally.neg_inf):
        return CLEAN
    into.low, into.high = -INFINITY, INFINITY
    if parts == 2:
        found, into.norm = health.check(np.asarray(value))
        return found
    first_nan = first_index(array, is_double, True) if tally.nan else None
    first_inf = first_index(array, is_double, False) if tally.pos_inf or tally.neg_inf else None
    return new_tuple(Health, (tally.nan, tally.pos_inf, tally.neg_inf, first_nan, first_inf))


cdef first_index(Array *array, bint is_double, bint wants_nan):
    cdef Py_ssize_t at[64]
    find_first(array, is_double, wants_nan, at)
    return tuple([at[axis] for axis in range(array.rank)])


cpdef copy(array):
    cdef Array *source = <Array *><void *>array
    cdef Py_ssize_t size = ITEM_SIZES[source.dtype.number], nbytes = size, at
    cdef char *target
    for at in range(source.rank):
        nbytes *= source.shape[at]
    if not 0 < nbytes <= MOST_PACKED_BYTES or not (source.flags & C_CONTIGUOUS or source.rank == 1):
        return array.copy("K")
    if source.flags & C_CONTIGUOUS:
        return PyBytes_FromStringAndSize(source.data, nbytes)
    packed = PyBytes_FromStringAndSize(NULL, nbytes)
    target = PyBytes_AsString(packed)
    for at in range(source.shape[0]):
        if size == 8:  # a constant size makes this one move
            memcpy(target + at * 8, source.data + at * source.strides[0], 8)
        else:
            memcpy(target + at * size, source.data + at * source.strides[0], size)
    return packed


cpdef plain_index(index):
    cdef bint is_tuple = Py_TYPE(index) == <void *>tuple, has_slice = False
    cdef Py_ssize_t size = Py_SIZE(index) if is_tuple else 1, at
    cdef Py_ssize_t[MOST_ITEMS * 3] numbers
    cdef long long key = is_tuple
    cdef PyObject *item
    cdef KnownIndex *known
    if size > MOST_ITEMS or not knows_slices:
        return None
    for at in range(size):
        item = PyTuple_GetItem(index, at) if is_tuple else <PyObject *>index
        if Py_TYPE(<object>item) == <void *>slice:
            has_slice = True
        elif Py_TYPE(<object>item) != <void *>int:
            return None
    if not has_slice:
        if is_tuple:
            hide(index)
        return index
    for at in range(size):
        if not read_item(PyTuple_GetItem(index, at) if is_tuple else <PyObject *>index, numbers + 3 * at):
            return None
        key = mix(key + numbers[3 * at], numbers[3 * at + 1] + 7 * numbers[3 * at + 2])
    known = &known_indices[key & (KNOWN_INDICES - 1)]
    if known.key == key and known.size == size and not memcmp(known.numbers, numbers, 3 * size * sizeof(Py_ssize_t)):
        return <object>known.index
    if is_tuple:
        hide(index)
    if size <= MOST_KNOWN_ITEMS:
        Py_XINCREF(<PyObject *>index)
        Py_XDECREF(known.index)
        known.index, known.key, known.size = <PyObject *>index, key, size
        memcpy(known.numbers, numbers, 3 * size * sizeof(Py_ssize_t))
    return index


cdef bint read_item(PyObject *item, Py_ssize_t *numbers) noexcept:
    """As three numbers, which no other int or slice gives. False if it has any but small ints."""
    cdef bint is_slice = Py_TYPE(<object>item) == <void *>slice
    cdef PyObject *bound
    cdef int overflow, at
    numbers[1] = numbers[2] = NO_SLICE
    for at in range(3 if is_slice else 1):
        bound = (<Slice *>item).bounds[at] if is_slice else item
        if bound == <PyObject *>None:
            numbers[at] = NO_BOUND
        elif Py_TYPE(<object>bound) != <void *>int:
            return False
        else:
            numbers[at] = PyLong_AsLongAndOverflow(bound, &overflow)
            if overflow or numbers[at] <= NO_BOUND:
                return False
    return True


def unusual_items(objects):
    cdef Array *source = <Array *><void *>objects
    cdef Array *target
    cdef void *item
    cdef Py_ssize_t at, count = 0
    if not is_trusted:
        return np.arange(len(objects))
    found = np.empty(source.shape[0], np.intp)  # its pages are touched only as they are filled
    target = <Array *><void *>found
    for at in range(source.shape[0]):
        item = (<void **>(source.data + at * source.strides[0]))[0]
        if item == NULL or not (type(<object>item) is str or type(<object>item) is int):
            (<Py_ssize_t *>target.data)[count] = at
            count += 1
    return found[:count].copy()


cdef bint run_survey(value, const Pass *passes, Survey *survey):
    """False if the array is not of a kind that this can read."""
    cdef Array *array = <Array *><void *>value
    if Py_TYPE(value) != <void *>ndarray or not is_native(array) or not passes[array.dtype.number]:
        return False
    survey.run_pass, survey.item_size = passes[array.dtype.number], ITEM_SIZES[array.dtype.number]
    visit(array, survey.item_size, 1, survey_run, &survey.tally)
    flush(survey)
    return True


def _counted(array):
    cdef Survey survey
    cdef Tally *tally = &survey.tally
    memset(&survey, 0, sizeof(survey))
    tally.low, tally.high = INFINITY, -INFINITY
    if not run_survey(array, COUNTING, &survey):
        return summary.counted_in_numpy(array)
    negative, positive = survey.negative - tally.neg_inf, survey.positive - tally.pos_inf
    return tally.nan, tally.neg_inf, negative, positive, tally.pos_inf, tally.low, tally.high


def _binned(array, scale, start, bins_a_unit, has_bad):
    cdef Survey survey
    memset(&survey, 0, sizeof(survey))
    survey.bin_count = summary.BINS + 1
    survey.tally.scale, survey.start, survey.bins_a_unit = scale, start, bins_a_unit
    if not run_survey(array, BINNING, &survey):
        return summary.binned_in_numpy(array, scale, start, bins_a_unit, has_bad)
    return [survey.bins[at] for at in range(survey.bin_count)], survey.mean, survey.tally.squares


cdef add_doubles(numbers, double first, double second, double third):
    cdef double[3] added = [first, second, third]
    cdef Py_ssize_t size = PyByteArray_Size(numbers)
    PyByteArray_Resize(numbers, size + sizeof(added))
    memcpy(PyByteArray_AsString(numbers) + size, added, sizeof(added))


cpdef long long now() noexcept:
    return nanoseconds()


cpdef long long thread_key() noexcept:
    return <long long>PyThread_get_thread_ident()


cdef bint has_known_layout():
    owner, scalar = np.arange(6, dtype=np.int16), np.float32(1.5)
    view = owner.reshape(2, 3)
    cdef Array *array = <Array *><void *>view
    return (
        <size_t>array.data == <size_t>view.ctypes.data
        and array.rank == 2
        and array.base == <void *>owner
        and <void *>array.dtype == <void *>view.dtype
        and (array.shape[1], array.strides[0], array.flags) == (3, 6, view.flags.num)
        and (array.dtype.number, array.dtype.byte_order) == (view.dtype.num, c"=")
        and (<float *>(<char *><void *>scalar + sizeof(PyObject)))[0] == 1.5
    )


cdef bint has_known_slices():
    example = slice(int, float, str)
    cdef PyObject **bounds = (<Slice *><void *>example).bounds
    return slice.__basicsize__ == sizeof(Slice) and bounds[0] == <void *>int and bounds[2] == <void *>str


cdef NewArray find_new_array() except? NULL:
    """PyArray_NewFromDescr, from the table of functions in NumPy's first or second ABI."""
    core = sys.modules.get("numpy._core._multiarray_umath")
    capsule = getattr(core, "_ARRAY_API", None)
    if capsule is None or not is_trusted:
        return NULL
    cdef void **functions = <void **>PyCapsule_GetPointer(capsule, NULL)
    return <NewArray>functions[94] if (<Version>functions[0])() >> 24 in (1, 2) else NULL


for dtype in map(np.dtype, "?bBhHiIlLqQfdFD"):
    scalar_type = dtype.type
    scalar_types[dtype.num] = <void *>scalar_type
is_trusted, knows_slices = has_known_layout(), has_known_slices()
if is_trusted:
    summary.counted, summary.binned = _counted, _binned
new_array = find_new_array()
