"""All wording and formatting of results: `leaderboard.md`, `report.html` and the paper export."""
