"""Kafka clients, and what every command needs to talk to a broker."""
