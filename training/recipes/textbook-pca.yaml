# PCA as it is usually taught: sweep the number of components, keep the best average precision, and take the
# highest threshold that still gives a recall of 0.8.
# stream-detector train payments.csv --config textbook-pca.yaml --label Class --out pca.model
records: true
score: pca
min_recall: 0.8
