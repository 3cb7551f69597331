"""`situ batch`: one question over many images. `situ eval` shares its way of asking and of resuming."""
