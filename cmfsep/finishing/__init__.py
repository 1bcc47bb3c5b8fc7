"""What is made of finished stems: a level mix to publish, and clips for a data set."""
