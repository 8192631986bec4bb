"""Each kind of finding has a module here, with its detector, its advice and its proof."""
