"""Time, memory and FLOPs reports with tfprof's views and options."""
