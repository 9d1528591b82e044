/* Under the limited API, Cython calls a function to count each reference, and takes a list for any
   sequence. That is a third of the core's time. These do the same, inline. */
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

/* The ABI does not promise this layout, so it is used only once a list has been seen to have it. */
typedef struct {
    PyVarObject head;
    PyObject **items;
    Py_ssize_t capacity;
} List;
static PyTypeObject *known_list_type = NULL;

static inline int has_place(PyObject *sequence, Py_ssize_t at) {
    return Py_TYPE(sequence) == known_list_type && (size_t)at < (size_t)Py_SIZE(sequence);
}

static void learn_list_layout(PyObject *list) {
    static int has_tried = 0;
    if (has_tried || !PyList_CheckExact(list) || Py_SIZE(list) == 0) return;
    has_tried = 1;
    PyObject *size = PyObject_GetAttrString((PyObject *)&PyList_Type, "__basicsize__");
    List *seen = (List *)list;
    if (size == NULL)
        PyErr_Clear();
    else if (PyLong_AsSsize_t(size) == sizeof(List) && seen->capacity >= Py_SIZE(list)
             && seen->items[0] == PyList_GetItem(list, 0))
        known_list_type = &PyList_Type;
    Py_XDECREF(size);
}

static PyObject *get_other_item(PyObject *sequence, Py_ssize_t at) {
    if (!PyTuple_CheckExact(sequence) || (size_t)at >= (size_t)Py_SIZE(sequence)) {
        learn_list_layout(sequence);
        return PySequence_GetItem(sequence, at);
    }
    PyObject *item = PyTuple_GetItem(sequence, at);
    Py_INCREF(item);
    return item;
}

static inline PyObject *get_item(PyObject *sequence, Py_ssize_t at) {
    if (!has_place(sequence, at)) return get_other_item(sequence, at);
    PyObject *item = ((List *)sequence)->items[at];
    Py_INCREF(item);
    return item;
}

static inline int set_item(PyObject *sequence, Py_ssize_t at, PyObject *item) {
    if (!has_place(sequence, at)) return PySequence_SetItem(sequence, at, item);
    PyObject *old = ((List *)sequence)->items[at];
    Py_INCREF(item);
    ((List *)sequence)->items[at] = item;
    Py_XDECREF(old);
    return 0;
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

/* Those of kernels.py that are too small for a call into another module. */
#define NBDEBUG_ADDRESS(value) ((Py_ssize_t)(value))
#define NBDEBUG_IS_SHARED(value) (Py_REFCNT(value) > 2)
#define NBDEBUG_FRAME_KEY() ((Py_ssize_t)PyEval_GetFrame()) /* compiled taps have no frame */

#define NBDEBUG_CALL(function, value) PyObject_CallFunctionObjArgs(function, value, NULL)

static inline PyObject *nbdebug_get(PyObject *descriptor, PyObject *value) {
    descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get);
    return get ? get(descriptor, value, NULL) : PyErr_Format(PyExc_TypeError, "not a descriptor");
}

static inline PyObject *nbdebug_frame(void) { return Py_NewRef((PyObject *)PyEval_GetFrame()); }

static inline long long nbdebug_mix(long long first, long long second) {
    unsigned long long bits = (unsigned long long)first * 0x9E3779B97F4A7C15ULL + second + 1;
    bits = (bits ^ bits >> 31) * 0xBF58476D1CE4E5B9ULL;
    return (long long)((bits ^ bits >> 29) & 0xFFFFFFFFFFFFFFULL);
}

/* Without this, waiting for old rows takes a tenth of a tiny op's time. The ring's size is a power
   of two. GCC drops a call to a function that only prefetches, so it must be inlined first. */
#ifdef __GNUC__
typedef struct {
    PyObject_HEAD
    double measures[3];
    void *form, *own[3]; /* the fields that a Row lists first */
} RowStart;

static inline __attribute__((always_inline)) void nbdebug_prefetch(PyObject *ring, Py_ssize_t at) {
    Py_ssize_t mask = Py_SIZE(ring) - 1;
    if (!has_place(ring, mask)) return;
    char *far = (char *)((List *)ring)->items[(at + 6) & mask];
    RowStart *near = (RowStart *)((List *)ring)->items[(at + 3) & mask];
    for (int offset = 0; offset <= 256; offset += 64) __builtin_prefetch(far + offset, 1);
    if ((PyObject *)near != Py_None)
        for (int field = 0; field < 3; field++) __builtin_prefetch(near->own[field], 1);
}
#else
#define nbdebug_prefetch(ring, at) ((void)0)
#endif
