"""Jobs: from settings to a published result folder, safely and more than once."""
