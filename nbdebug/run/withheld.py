"""What stands in a saved Run for the text that it leaves out."""

import re

BLANK = "*"  # for each character of a literal or a comment
STAND_IN = re.compile(r"<withheld \d+>")  # for a string that an op was given
