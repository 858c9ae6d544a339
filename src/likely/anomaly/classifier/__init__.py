"""What labels teach: boosted trees and a logistic regression, beside the density."""
