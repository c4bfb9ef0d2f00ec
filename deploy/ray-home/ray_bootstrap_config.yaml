# Without this file a Ray head asks the metadata services of three clouds where it runs.
{}
