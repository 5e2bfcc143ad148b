"""What commands print for people. Programs read `-o json` instead."""
