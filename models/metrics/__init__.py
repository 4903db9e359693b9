"""Scores of topics, trees and labels."""
