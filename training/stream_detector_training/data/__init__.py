"""From a history to the rows that training works on."""
