"""What the back ends with subgroup matrix instructions have in common."""
