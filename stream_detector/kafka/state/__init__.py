"""What a worker keeps in Kafka, so that a successor can go on from it."""
