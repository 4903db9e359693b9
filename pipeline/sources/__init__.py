"""From paths and URLs to documents. Every stage that reads raw input does so through this package."""
