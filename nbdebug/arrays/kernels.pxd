cimport cython

cdef extern from "inline.h": pass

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
cpdef long long now() noexcept
cpdef long long ticks() noexcept
cpdef long long thread_key() noexcept
cdef Py_ssize_t address(value) noexcept
cdef void prefetch(ring, Py_ssize_t at) noexcept
cdef hide(items)
cdef bint is_shared(value) noexcept
cdef Py_ssize_t frame_key() noexcept
cdef frame()
cpdef long long mix(long long first, long long second) noexcept

@cython.final
cdef class Table:
    cdef long long *keys
    cdef void **items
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
cdef doubles(double first, double second, double third)
