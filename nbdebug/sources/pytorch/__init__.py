"""What PyTorch does out of the taps' sight: its modules, its backward pass and its optimizers.

PyTorch's function and dispatch modes are not used, since each changes the bits of some programs.
Modules get no hooks, which would switch off fused layers, so their `forward` is swapped as the
user's functions are. The private names that are used are `_version`, `_current_graph_task_id`,
`queue_callback`, `_is_tracing` and the guards that disable modes.

During a recording each optimizer has two global hooks, and each autograd node an item in its
`metadata`. Autograd may add two gradients into a new tensor where it would have added in place,
which gives the same bits. Compiled autograd traces the hooks that an eager forward pass left on its
nodes, so its graph is larger.

A backward op's arguments are the gradients that reached it, the forward op's arguments and its
result. Its time includes that of the unrecorded autograd nodes before it, such as views. In its
first 16 passes with `create_graph` it has backward ops of its own, which stand at the same
expression with an `order`. After that they count as those of the op that first gives or reads the
gradient.
"""
