"""The flags of `%%graphrun`, which `python -m nbdebug` and the prompt's `run` share."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace

from nbdebug.magics.words import Parser
from nbdebug.recorder.injection import injections_from
from nbdebug.recorder.options import RecordOptions


def add_run_flags(parser: Parser) -> Parser:
    """The flags of tfdbg's `run`."""
    add = parser.add_argument
    add("-t", "--times", type=int, metavar="N", help="run N-1 steps unwatched, watch one, and stop")
    add("-n", "--no_debug", action="store_true", help="watch nothing")
    add(
        "-f",
        "--till_filter_pass",
        metavar="FILTER",
        help="stop at the first tensor that passes: has_inf_or_nan, has_nan, has_inf, "
        "a filter of your own, or a condition such as max>1e3",
    )
    add("-fenn", "--filter_exclude_node_names", metavar="RE", help="nodes that -f skips")
    add("--node_name_filter", metavar="RE", help="watch only nodes whose name matches")
    add("--op_type_filter", metavar="RE", help="watch only these op types")
    add("--tensor_dtype_filter", metavar="RE", help="watch only these dtypes")
    add("-p", "--profile", action="store_true", help="time the ops and check no values")
    return parser


def add_recording_flags(parser: Parser) -> Parser:
    add = add_run_flags(parser).add_argument
    add("-q", "--quiet", action="store_true", help="show nothing")
    add("--prompt", action="store_true", help="pause at a tfdbg> prompt instead of stopping")
    add("--include", action="append", metavar="PACKAGE", help="record inside this package too")
    add(
        "--inject",
        action="append",
        metavar="NAME=EXPR",
        help="replace a tensor, at every execution or at one (h:0[3]); `value` is the old one",
    )
    add("--budget", metavar="SIZE", help="memory for kept values, as in 1GB")
    add("--trace_memory", action="store_true", help="measure allocations inside ops (slow)")
    add("--tap_all", action="store_true", help="keep watching code that has shown no array (slow)")
    return parser


def options_from(arguments: argparse.Namespace, base: RecordOptions) -> RecordOptions:
    """`base`, with the flags that were given."""
    names = {option.name for option in fields(RecordOptions)}
    given = {
        name: value
        for name, value in vars(arguments).items()
        if name in names and value is not None and value is not False
    }
    packages = [name for item in given.pop("include", ()) for name in item.split(",") if name]
    if "inject" in given:
        given["inject"] = injections_from(given["inject"])
    return replace(base, include=(*base.include, *packages), **given)
