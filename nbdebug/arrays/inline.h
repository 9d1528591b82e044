/* Under the limited API, Cython calls a function to count each reference, and takes a list for any
   sequence. That is a third of the core's time. These do the same through the same stable ABI. */
#include <Python.h>

#if Py_LIMITED_API + 0 < 0x030C0000 && !defined(Py_REF_DEBUG)
#undef Py_INCREF
#undef Py_DECREF
#undef Py_XINCREF
#undef Py_XDECREF
#define Py_INCREF(object) (Py_INCREF)((PyObject *)(object))
#define Py_DECREF(object) (Py_DECREF)((PyObject *)(object))
#define Py_XINCREF(object) (Py_XINCREF)((PyObject *)(object))
#define Py_XDECREF(object) (Py_XDECREF)((PyObject *)(object))
#endif

static inline int has_place(PyObject *sequence, Py_ssize_t at) {
    return PyList_CheckExact(sequence) && (size_t)at < (size_t)Py_SIZE(sequence);
}

static inline PyObject *get_item(PyObject *sequence, Py_ssize_t at) {
    PyObject *item;
    if (has_place(sequence, at))
        item = PyList_GetItem(sequence, at);
    else if (PyTuple_CheckExact(sequence) && (size_t)at < (size_t)Py_SIZE(sequence))
        item = PyTuple_GetItem(sequence, at);
    else
        return PySequence_GetItem(sequence, at);
    Py_INCREF(item);
    return item;
}

static inline int set_item(PyObject *sequence, Py_ssize_t at, PyObject *item) {
    if (!has_place(sequence, at)) return PySequence_SetItem(sequence, at, item);
    Py_INCREF(item);
    return PyList_SetItem(sequence, at, item);
}

#define PySequence_GetItem get_item
#define PySequence_SetItem set_item
#define PyList_Size Py_SIZE
/* Cython asks this only to choose between PySequence_SetItem and a slower way. */
#define PyMapping_Check(object) (!PyList_CheckExact(object) && (PyMapping_Check)(object))

/* At each `try`, Cython saves the exception that is being handled, by a walk through all running
   coroutines: an eighth of a tiny op's time in a kernel. So compiled code leaves that state alone.
   `except ... as error` works as ever, but `sys.exception()` below it still gives the program's. */
static inline void drop_three(PyObject *type, PyObject *value, PyObject *traceback) {
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

#define PyErr_GetExcInfo(type, value, traceback) (*(type) = *(value) = *(traceback) = NULL)
#define PyErr_SetExcInfo drop_three
#define PyErr_SetHandledException(error) ((void)0)
