# The LSTM autoencoder as it is usually taught (Ranjan et al. 2018): its reconstruction error alone decides.
# stream-detector train history.csv --config textbook-lstm.yaml --time time --label y --horizon 2 --out lstm.model
score: lstm
lookback: 5
network: lstm
units: [32, 16]
activation: relu
learning_rate: 0.0001
batch_size: 64
epochs: 200
patience: 200
