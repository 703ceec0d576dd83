"""What training means by "often", "clearly" and "rarely", wherever it has to judge."""

from typing import Final

OFTEN: Final = 8
"""What a history shows this many times is a habit of the machine, and no accident."""
CLEAR: Final = 6
"""Standard deviations that no noise explains."""
WILD: Final = 20
"""Standard deviations at which a value is more likely a glitch than a reading."""
EDGE: Final = 0.02
"""The share of normal rows that lie beyond the edge of normal."""
RARE: Final = 0.005
"""The share of rows that a sensor's usual range leaves out at each end."""
CORE: Final = 0.9
"""The share of a history's rows that are taken to be calm, whatever the others are."""
GROSS: Final = 3.0
"""A distance that only a fault reaches. Ten standard deviations on one of a few sensors do."""
NEXT_STEP: Final = 1.5
"""Steps of a coarse reading: any change below this is a change by one."""
FLOOR: Final = 0.02
"""The least that a channel is taken to vary, as a share of its standard deviation."""
