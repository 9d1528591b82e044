cimport cython

cdef extern from "inline.h":
    Py_ssize_t address "NBDEBUG_ADDRESS"(object value) noexcept
    bint is_shared "NBDEBUG_IS_SHARED"(object value) noexcept
    Py_ssize_t frame_key "NBDEBUG_FRAME_KEY"() noexcept
    object call "NBDEBUG_CALL"(object function, object value)
    object get "nbdebug_get"(object descriptor, object value)
    object frame "nbdebug_frame"()
    void hide "PyObject_GC_UnTrack"(object items) noexcept
    void prefetch "nbdebug_prefetch"(object ring, Py_ssize_t at) noexcept
    long long mix "nbdebug_mix"(long long first, long long second) noexcept

cdef class Measures:
    cdef public double norm, low, high

cpdef int nature(value) noexcept
cpdef long long layout_key(value) noexcept
cpdef long long dtype_key(value) noexcept
cpdef owner_of(array)
cpdef borrowed(loan, shape, dtype)
cpdef size_t data_address(array) noexcept
cpdef measure(value, Measures into)
cpdef copy(array)
cpdef plain_index(index)
cpdef long long now() noexcept
cpdef long long thread_key() noexcept

cdef struct Pair:
    long long key
    void *item

@cython.final
cdef class Table:
    cdef Pair *pairs
    cdef Py_ssize_t mask, size
    cdef Py_ssize_t place(self, long long key) noexcept
    cdef Py_ssize_t count(self) noexcept
    cdef find(self, long long key)
    cdef put(self, long long key, item)
    cdef remove(self, long long key)
    cdef allocate(self, Py_ssize_t capacity)

@cython.final
cdef class Deaths:
    cdef Watch latest
    cdef bint has_any(self) noexcept
    cdef Watch pop(self)

@cython.final
cdef class Watch:
    cdef object reference
    cdef void *target
    cdef Deaths deaths
    cdef Watch earlier
    cdef public object entry
    cdef end(self)
    cdef bint is_of(self, value) noexcept

cdef Watch watch(array, entry, Deaths deaths)
cdef add_doubles(numbers, double first, double second, double third)
