"""The arguments of each `%tfdbg` command. A parser's `prog` is the command's short name."""

from __future__ import annotations

from typing import Literal

from nbdebug.magics.flags import add_run_flags
from nbdebug.magics.words import Parser
from nbdebug.run.listing import SORT_KEYS


def step(text: str) -> int | Literal["all"]:
    return "all" if text == "all" else int(text)


def _switch(parser: Parser, short: str, long: str, text: str) -> None:
    parser.add_argument(short, long, action="store_true", help=text)


def _value_parser(name: str, description: str, target: str) -> Parser:
    parser = Parser(name, description, usage=f"{name} NAME[slice] [flags]")
    parser.add_argument("target", nargs="+", metavar="NAME[slice]", help=target)
    _switch(parser, "-a", "--all", "print every element, however many")
    _switch(parser, "-s", "--numeric_summary", "add counts and statistics")
    parser.add_argument("-r", "--ranges", metavar="R", help="highlight [lo,hi] or [[lo,hi],...]")
    parser.add_argument("-w", "--write_path", metavar="PATH", help="write the value as .npy")
    return parser


def _tree_parser(name: str, description: str) -> Parser:
    parser = Parser(name, description)
    parser.add_argument("node", metavar="NODE", help="a node's name, or a tensor's")
    _switch(parser, "-c", "--control", "follow control edges too")
    _switch(parser, "-r", "--recursive", "go deeper than one level")
    parser.add_argument("-d", "--depth", type=int, metavar="N", help="how deep -r goes (20)")
    _switch(parser, "-t", "--op_type", "show op types")
    return parser


RUN = add_run_flags(Parser("run", "Go on: for one watched step, or as the flags say."))
RUN.epilog = "Flags last for one command, and the earlier steps' dumps leave the list."

LT = Parser("lt", "List the dumped tensors; after a stop, those of the stopping step.")
LT.add_argument("-f", "--tensor_filter", metavar="FILTER", help="only those that pass; see lf")
LT.add_argument("-fenn", "--filter_exclude_node_names", metavar="RE", help="nodes that -f skips")
LT.add_argument("-n", "--node_name_filter", metavar="RE", help="only nodes whose name matches")
LT.add_argument("-t", "--op_type_filter", metavar="RE", help="only these op types")
LT.add_argument("--tensor_dtype_filter", metavar="RE", help="only these dtypes")
LT.add_argument("-s", "--sort_by", default="timestamp", metavar="KEY", help=", ".join(SORT_KEYS))
_switch(LT, "-r", "--reverse", "reverse the order")
LT.add_argument("--step", type=step, metavar="N", help="only this step (-1: the last), or all")
LT.add_argument("--loop", type=int, metavar="LINE", help="the loop that --step counts")
LT.add_argument(
    "--device", "--worker", metavar="NAME", help="a device, a worker's number or kernel"
)
LT.add_argument("--task", metavar="TEXT", help="only tasks whose key has this text")
_switch(LT, "-a", "--all", "print every row, however many")

PT = _value_parser(
    "pt", "Print a tensor's value.", "h:0, h:0[1, 2:5], or `h:0[3]`[1, 2:5] for execution 3"
)
PT.add_argument("-n", "--number", type=int, metavar="I", help="which of several dumps, from 0")
PT.epilog = (
    "A bracket after a name is a slice, except that one integer picks the execution where there "
    "are several dumps. After a stop, a variable's bare name means its latest value. After -t, the "
    "arrays that the step read from earlier steps can be printed too. A table takes positions, as "
    "iloc does, or one column, as in df:0[rate]. -w writes one only if it is one array of numbers."
)
PF = _value_parser("pf", "Print a value that was fed.", "a feed's key, as ri lists it")

EVAL = Parser("eval", "Evaluate Python with np, your variables and back-ticked tensor names.")
EVAL.add_argument("expression", metavar="EXPR", help='such as "`h:0[3]`.max()"')
_switch(EVAL, "-a", "--all", "print every element, however many")
EVAL.add_argument("-w", "--write_path", metavar="PATH", help="write the value as .npy")

NI = Parser("ni", "Show a node's op, inputs and recipients.")
NI.add_argument("node", metavar="NODE", help="a node's name, or a tensor's")
_switch(NI, "-a", "--attributes", "add its attributes")
_switch(NI, "-d", "--dumps", "add its dumps")
_switch(NI, "-t", "--traceback", "add the Python stack that made it")
LI = _tree_parser("li", "Show the tree of a node's inputs.")
LO = _tree_parser("lo", "Show the tree of a node's recipients.")
LI.epilog = LO.epilog = "In the tree, ... marks a branch that was cut, and (cycle) a loop."

PS = Parser("ps", "Print a cell or file, with the nodes that each line made.")
PS.add_argument("file", nargs="*", metavar="FILE", help="a path or a cell's number; see ls")
_switch(PS, "-t", "--tensors", "show dumped tensors instead of nodes")
PS.add_argument(
    "-m", "--max_elements_per_line", type=int, default=10, metavar="N", help="names a line (10)"
)
PS.add_argument("-b", "--line_begin", type=int, default=1, metavar="L", help="start at this line")

LS = Parser("ls", "List the cells and files that made the nodes.")
LS.add_argument("-p", "--path_filter", metavar="RE", help="only these paths")
LS.add_argument("-n", "--node_name_filter", metavar="RE", help="count only these nodes")

RI = Parser("ri", "Show the run's number, fetches, feeds and filters.")
VERDICT = Parser("verdict", "Print what was found, and why.")
LF = Parser("lf", "List the tensor filters.")
LP = Parser(
    "lp",
    "Show the profile. It takes a view and options as %tfprof does.",
    usage="lp [scope|graph|code|op|advise] [-option value ...]",
)

DUMP = Parser("dump", "Write one step of the run as a text GraphDef, for a viewer such as Netron.")
DUMP.add_argument("name", nargs="?", default="graph", metavar="NAME", help="the file's stem")
DUMP.add_argument("dirname", nargs="?", metavar="DIR", help="default: $TF_DUMP_GRAPH_PREFIX, or .")
DUMP.add_argument("--step", type=int, metavar="N", help="default: the stopping step, or the last")

SAVE = Parser("save", "Save the run to a file.")
SAVE.add_argument("path", metavar="PATH")
SAVE.add_argument(
    "--source",
    choices=("redacted", "all"),
    default="redacted",
    help="all: keep the program's strings, comments and paths",
)
LOAD = Parser("load", "Make a saved run, a dump directory or a variable's Run the last run.")
LOAD.add_argument("path", metavar="PATH|VAR")

CONFIG = Parser("config", "Show or change settings.", usage="config [show | set KEY VALUE]")
CONFIG.add_argument("words", nargs="*", metavar="show | set KEY VALUE")
HELP = Parser("help", "List the commands, or explain one.")
HELP.add_argument("command", nargs="?", metavar="COMMAND")
VERSION = Parser("version", "Show the versions of nbdebug, NumPy and Python.")

WHY = Parser("why", "Explain a live value's NaN or inf, across cells.", usage="why EXPR")
WHY.add_argument("expression", nargs="+", metavar="EXPR", help="such as x, or params['w'][3, 1]")

CELL = Parser("cell", "Make an earlier cell's Run the last run.")
CELL.add_argument("number", type=int, metavar="N", help="the cell's execution count")
CELLS = Parser("cells", "List the recorded cells, and the live arrays with their health.")
