"""Comparing and tuning models. A study is a folder of ordinary runs."""
