"""The stepper on screen: its view model, its text and static HTML, and its widget."""
