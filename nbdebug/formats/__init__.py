"""Files that nbdebug reads and writes."""
