"""Reproducible benchmark campaigns on Huawei Ascend NPUs and TFLite."""
