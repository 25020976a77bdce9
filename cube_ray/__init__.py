"""Decode objects and colours from EEG and MEG by the CUBE method."""
