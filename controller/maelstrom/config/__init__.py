"""The site file and the API's changes to it. docs/site-file.md describes both."""
