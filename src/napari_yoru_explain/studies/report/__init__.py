"""The report: from videos to answers, with intervals over units."""
