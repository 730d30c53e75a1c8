"""A support vector machine with an RBF kernel."""

from sklearn.svm import SVC, SVR

classifier = SVC
regressor = SVR
