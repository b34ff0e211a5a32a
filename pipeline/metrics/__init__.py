"""What is measured of a trial: the table of metrics, and the code that scores them."""
