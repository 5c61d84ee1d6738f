"""What a plan says about itself: each kernel's record, its boundaries and its estimates."""
