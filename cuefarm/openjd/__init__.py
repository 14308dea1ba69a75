"""Works out a job's layers from a template of Open Job Description. It needs the `openjd` extra."""
