cdef extern from "inline.h": pass

cdef class Measures:
    cdef public double norm, low, high

cpdef int nature(value) noexcept
cpdef long long layout_key(value) noexcept
cpdef long long dtype_key(value) noexcept
cpdef owner_of(array)
cpdef measure(value, Measures into)
cpdef copy(array)
cpdef long long now() noexcept
cdef Py_ssize_t address(value) noexcept
cdef bint is_shared(value) noexcept
cdef Py_ssize_t frame_key() noexcept
cdef frame()
cpdef long long mix(long long first, long long second) noexcept
