"""The fourth step: chips to features, with a frozen backbone."""
