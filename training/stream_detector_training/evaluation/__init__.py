"""How well scores and alerts foretell events. The measures need only numpy, so the demo uses them too."""
